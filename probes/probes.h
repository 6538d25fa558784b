/* Loads the BPF programs and reads what they gather. Wherever a Probes is taken, NULL means that
 * BPF was refused, and the function does what it can from /proc. */
#pragma once

#include "lib/model/thread-state.h"

typedef struct Probes Probes;

typedef enum {
    PROBES_READ,    /* Only reads threads. */
    PROBES_CAPTURE, /* Also counts signals, and system calls while they are traced. */
    PROBES_WATCH,   /* Also keeps histories, and counts ioctls at all times if the kernel allows
                       fentry. */
} ProbesUse;

/* `error` names the call that failed, and its errno. */
[[nodiscard]] Probes *probes_load(ProbesUse use, GError **error);
/* Whether the kernel's BTF shows every feature that the probes need. Takes about 10 ms. */
bool probes_are_supported(void);
void probes_free(Probes *probes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Probes, probes_free)

/* The daemon lends its probes to its workers, which saves them the loading and lets them see its
 * counters. The lender stays in charge of tracing. */
enum {
    PROBES_SHARED_FDS = 4
};
/* Returns how many it has set. */
size_t probes_lend(const Probes *probes, int fds[PROBES_SHARED_FDS]);
Probes *probes_borrow(int first_fd, size_t fd_count);

/* Starts counting for a process's threads. */
[[nodiscard]] bool probes_watch(Probes *probes, pid_t pid, GError **error);
void probes_unwatch(Probes *probes, pid_t pid);

/* Starts recording who wakes the threads of a process, for as long as they live. */
[[nodiscard]] bool probes_start_history(const Probes *probes, pid_t pid, GError **error);
/* An array of struct history_record. NULL, with no error, if no histories are kept. */
[[nodiscard]] GArray *probes_read_histories(const Probes *probes, pid_t pid, GError **error);
/* Why they are not kept, though the other probes are loaded; else NULL. */
const char *probes_get_history_failure(const Probes *probes);

/* Tracing slows every system call on the machine, so it is on only for as long as a capture needs.
 */
void probes_trace_calls(Probes *probes, bool trace);
/* Always false for borrowed probes: only the lender knows. */
bool probes_counts_calls(const Probes *probes);
bool probes_always_counts_ioctls(const Probes *probes);
/* Why the last attempt to trace failed, and why fentry is not in use; else NULL. */
const char *probes_get_trace_failure(const Probes *probes);
const char *probes_get_fentry_failure(const Probes *probes);

/* A failed read means that the task has exited only if error_is_exit says so. */

/* An array of ThreadState, the main thread first. */
[[nodiscard]] GArray *probes_read_threads(const Probes *probes, pid_t pid, GError **error);
[[nodiscard]] bool probes_read_thread(const Probes *probes, pid_t pid, pid_t tid,
                                      ThreadState *thread, GError **error);
/* Without probes, leaves `handlers` as it is. */
[[nodiscard]] bool probes_read_handlers(const Probes *probes, pid_t tid,
                                        struct handlers_record *handlers, GError **error);
