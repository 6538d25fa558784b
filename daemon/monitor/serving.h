/* Follows whether a display server keeps returning to its event loop, without connecting to it. */
#pragma once

#include "daemon/monitor/tracing.h"

typedef struct {
    ThreadState main; /* As last read. */
    bool has_served;
    bool is_on_side_thread; /* The main thread then need not be in any loop. */
    bool is_starting; /* Found healthy before it had served, so that `served_at` means nothing. */
    double served_at;
    uint64_t queued_ns; /* The main thread's, at that time. */
    bool holds_tracing;
    uint64_t muted; /* A hash of the clients that it has stopped listening to. */
    double muted_since;
    struct GrabCheck *running_check, *next_check; /* Each may be NULL. */
} Serving;

/* Calls are traced while it is out of its loop, but for no longer than `timeout`. */
void serving_update(Serving *serving, Tracing *tracing, const ThreadState *main, double now,
                    double timeout);
/* What a capture has found. */
void serving_note_healthy(Serving *serving, bool is_on_side_thread, double now);
void serving_note_hung(Serving *serving, double onset);
/* Starts a check in the background, since a read of fdinfo can block. `epolls` is an array of
 * descriptors. */
void serving_check_grab(Serving *serving, pid_t pid, const GArray *epolls, double now);
/* Updates `muted` if a check has finished. */
void serving_collect_grab_check(Serving *serving);
void serving_cancel_grab_checks(Serving *serving);
/* The time since it last served that it spent waiting for a CPU. */
double serving_get_starved_seconds(const Serving *serving);
