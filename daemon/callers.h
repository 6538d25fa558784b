/* Authorization and rate limits for callers on the bus. */
#pragma once

#include <glib.h>
#include <sys/types.h>
#include <systemd/sd-bus.h>

typedef struct {
    uid_t user;
    GArray *groups; /* gid_t; NULL if the bus does not say. */
} Caller;

/* An sd-bus method handler that also gets the caller. */
typedef int CallerHandler(sd_bus_message *message, const Caller *caller, void *data,
                          sd_bus_error *error);

/* Asks the bus for the credentials that it took when the sender connected, and calls `handler` when
 * they arrive. Returns what a method handler does that replies later. */
int caller_identify(sd_bus_message *message, CallerHandler *handler, void *data,
                    sd_bus_error *error);

bool caller_may_trace(const Caller *caller, pid_t pid);
/* The one user besides root who could trace it; else root. */
uid_t get_authorized_reader(pid_t pid);

typedef enum {
    REQUEST_QUERY,
    REQUEST_CAPTURE,
    REQUEST_KINDS,
} RequestKind;

/* Counts a request against the user's rate limit, in a table made by rate_limits_new. */
bool rate_limits_consume(GHashTable *rate_limits, uid_t user, RequestKind kind, double now);
GHashTable *rate_limits_new(void);
