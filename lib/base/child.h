/* Children that may crash, never finish, or be stuck in the kernel, where SIGKILL does not end
 * them. No function here blocks past its deadline, which is in monotonic_seconds and may be
 * INFINITY. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Forks a child that exits with what `function` returns, and runs no atexit handler. Returns -1
 * and sets errno on failure. */
pid_t child_start_function(int (*function)(void *), void *data);

/* Also true at end of file. On a timeout, sets errno to EAGAIN, as SO_RCVTIMEO does. */
bool fd_wait_readable(int fd, double deadline);

/* Reaps the child, unless it is still alive at `deadline`. `status` may be NULL; it is set as by
 * waitpid, or left unchanged if the child had been reaped already. */
bool child_wait(pid_t pid, double deadline, int *status);

/* Sends SIGKILL, and returns whether the child was reaped within `reap_timeout_seconds`. If not, it
 * executes no more user code, and becomes a zombie until this process exits. */
bool child_kill(pid_t pid, double reap_timeout_seconds);

typedef struct {
    char *output;       /* Never NULL. */
    bool has_timed_out; /* It has been killed, and `status` is meaningless. */
    int status;         /* As waitpid gives it; an exit with 127 if it could not be started. */
} ChildResult;

/* Runs a program, and keeps its standard output; if `with_errors`, its standard error too. */
ChildResult child_run(const char *const *argv, GStrv environment, double timeout_seconds,
                      bool with_errors);
void child_result_clear(ChildResult *result);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChildResult, child_result_clear)
