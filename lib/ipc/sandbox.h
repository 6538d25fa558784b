/* Runs the code that parses a watched process's files and memory in a child that has no
 * privileges, and can only read files and write to descriptors that it was given. */
#pragma once

#include <glib.h>
#include <sys/types.h>

enum {
    SANDBOX_FAILED = -1,
    SANDBOX_NOT_STARTED = -2,
    SANDBOX_NOBODY = 65534,
};

typedef struct {
    uid_t user;
    gid_t group;
    double seconds;
    void (*before)(void *); /* Closes what `step` must not have; may be NULL. */
    int (*step)(void *);
    bool is_in_haste; /* Kills the child, but does not wait for it to exit. */
    /* It holds data that `user` may not see, so it runs under an id that no account can have, and
     * `user` and `group` only govern which files it may read. */
    bool is_anonymous;
} Sandbox;

/* Returns what `step` returns, or SANDBOX_FAILED if it crashed or timed out. If any
 * restriction cannot be applied, `step` is not run: it sets `error` and returns
 * SANDBOX_NOT_STARTED. */
int sandbox_run(const Sandbox *sandbox, void *data, GError **error);
