/* From a sleeping thread's system call to what it waits for, until when, and who could end it. */
#pragma once

#include "capture/holders.h"
#include "lib/procfs/target.h"

void wait_read(Holders *holders, const Target *target, const ThreadState *seen, Wait *wait);
/* Reads again what can change while a thread stays in one wait: the owner and the time left. */
void wait_refresh(const Target *target, const ThreadState *seen, Wait *wait);
