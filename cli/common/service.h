/* Calls to the daemon. It may be absent or frozen, so nothing waits for it for long. */
#pragma once

#include "lib/ipc/request.h"

/* NULL if no daemon answers. */
json_t *service_describe(pid_t pid);
/* A descriptor on the result; -1 if no daemon answers, or it refuses. */
int service_capture(pid_t pid, Task task, bool *is_busy);
/* The same for a dump, with a second descriptor on its snapshot's JSON. */
int service_snapshot(pid_t pid, int *snapshot_fd);
bool service_watch(pid_t pid, GError **error);
