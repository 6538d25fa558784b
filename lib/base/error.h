/* Errors are one plain line each, built where they happen and printed once, at the top. */
#pragma once

#include <glib.h>
#include <sys/types.h>
#include <unistd.h>

static constexpr int EXIT_MISUSE = 2;

/* All of these return false, so that a failing function can end with `return fail(...)`. */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends what errno means, and keeps errno as the error's code. */
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Moves `*cause` into `error`. */
bool fail_with(GError **error, GError **cause);

bool fail_exited(GError **error, pid_t pid);
/* For a failed `call` on task `pid`: fail_exited if errno says that it is gone, else fail_errno. */
bool fail_for_task(GError **error, pid_t pid, const char *call);
/* Whether `error` came from fail_exited. */
bool error_is_exit(const GError *error);

/* Writes "program: message" to standard error, safe for a terminal. */
void complain(const char *format, ...) G_GNUC_PRINTF(1, 2);

static inline void fd_clear(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
#define auto_fd __attribute__((cleanup(fd_clear)))

static inline int fd_steal(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}
