/* Has a process captured, by the daemon or here. */
#pragma once

#include "lib/ipc/request.h"

/* Returns a file with the result, or -1. `may_fork` is false in a caller with several threads,
 * whose forked child could inherit a lock that one holds. */
int capture(pid_t pid, Task task, bool may_fork, GError **error);
/* A dump that can hold memory. With `core_directory` it has a core
 * file, and is kept there meanwhile. With `snapshot_fd`, that is replaced by a file of the
 * snapshot's JSON. */
int capture_with_memory(pid_t pid, const char *core_directory, int *snapshot_fd, GError **error);
