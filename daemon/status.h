/* The daemon's state as plain records, for `hangwatch status`, the bus and the metrics. They borrow
 * from the daemon, so they are valid only until control returns to the event loop. */
#pragma once

#include "daemon/callers.h"
#include "daemon/daemon.h"

typedef struct {
    const ThreadState *state;
    uint32_t signal_count; /* Valid if `state->has_activity`. */
} ThreadStatus;

typedef struct {
    pid_t pid;
    const char *name;
    char *user;                 /* May be NULL. */
    const ClientTraits *traits; /* May be NULL. */
    const char *state;
    Rates rates;
    const GpuUse *earlier_gpu_use, *gpu_use; /* Both NULL if no driver reports any. */
    GArray *threads; /* ThreadStatus; NULL unless this client was asked for by pid. */
} ClientStatus;

typedef struct {
    bool is_loaded;
    bool always_counts_ioctls;
    bool is_broken;             /* The kernel supports more than works. */
    const char *failure;        /* Why they cannot load or trace; else NULL. */
    const char *fentry_failure; /* May be NULL. */
} ProbesStatus;

typedef struct {
    double time;
    bool is_running; /* Else it was started only to answer. */
    const char *store;
    ProbesStatus probes;
    GArray *clients;             /* ClientStatus, by pid. */
    const char *unlisted_reason; /* Why the requested pid is not among them; else NULL. */
} DaemonStatus;

typedef struct {
    pid_t pid;
    const char *name;
    VerdictKind kind;
    const char *slurm_job, *pod; /* Each may be NULL. */
    bool has_rank;
    long long rank;
} IncidentStatus;

typedef struct {
    unsigned client_count;
    ProbesStatus probes;
    unsigned saved_counts[VERDICT_KINDS]; /* Since the daemon started. */
    GArray *incidents;                    /* IncidentStatus: those that are open and saved. */
} StatusTotals;

/* A verdict kind's name, "running" or "idle". */
const char *status_get_client_state(const MonitoredProcess *client);

/* All the clients that `caller` may see; or, unless `pid` is 0, that one with its threads. */
DaemonStatus status_collect(const Daemon *daemon, pid_t pid, const Caller *caller);
void daemon_status_clear(DaemonStatus *status);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DaemonStatus, daemon_status_clear)

/* Covers every user's clients, and reads nothing from /proc. */
StatusTotals status_collect_totals(const Daemon *daemon);
void status_totals_clear(StatusTotals *totals);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StatusTotals, status_totals_clear)
