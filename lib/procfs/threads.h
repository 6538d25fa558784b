/* One reading of a thread, taken without disturbing it. /proc gives the basics; the probes give
 * the same and more. */
#pragma once

#include <glib.h>

#include "lib/model/thread-state.h"

/* A failed read means that the task has exited only if error_is_exit says so. */
[[nodiscard]] bool thread_read_proc(pid_t pid, pid_t tid, ThreadState *thread, GError **error);
/* Updates only its times and timeslices. False if the kernel does not count them. */
bool thread_read_schedule(pid_t pid, ThreadState *thread);
/* On its CPU's task clock, which stands still while it sleeps. 0 if not known. */
double thread_read_last_run_seconds(pid_t pid, pid_t tid);
/* An array of pid_t. */
[[nodiscard]] GArray *threads_list(pid_t pid, GError **error);
/* An array of ThreadState. */
[[nodiscard]] GArray *threads_read_proc(pid_t pid, GError **error);
