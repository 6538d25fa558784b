/* Who could end a wait on descriptors, or on a file lock. */
#pragma once

#include "capture/holders.h"
#include "lib/procfs/target.h"

/* For a read, write, poll, select or epoll_wait. */
void descriptor_wait_read(Holders *holders, const Target *target, const ThreadState *state,
                          Wait *wait);
/* What such a call waits for, as an array of EpollEntry. */
GArray *descriptor_wait_list(const Target *target, const ThreadState *state);
void file_lock_wait_read(Holders *holders, const Process *process, const ThreadState *state,
                         Wait *wait);
/* The processes that are queued for any file lock, if this one holds one; else NULL. */
GArray *file_lock_waiters(const Process *process);
