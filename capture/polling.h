/* Finds the busy threads that poll something which another process could change. */
#pragma once

#include "capture/holders.h"
#include "lib/model/snapshot.h"

/* Sets each thread's `polls_other_process`. */
void polling_find_peers(Holders *holders, Process *process);
