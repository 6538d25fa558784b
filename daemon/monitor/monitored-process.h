/* A process that the daemon samples: a client, or one that a client waits on. */
#pragma once

#include "daemon/monitor/detector.h"
#include "daemon/monitor/history.h"
#include "daemon/monitor/serving.h"
#include "lib/config/config.h"
#include "lib/model/gpu.h"
#include "lib/model/process-stat.h"
#include "lib/procfs/title-reader.h"

typedef enum {
    REASON_PEER, /* Not a client. */
    REASON_TRAITS,
    REASON_FORKED, /* From a client; lasts until it runs another program. */
    REASON_REQUESTED,
} Reason;

typedef struct {
    pid_t pid;
    uint64_t start_ticks;
    char name[TASK_NAME_SIZE]; /* Redacted. */
    char comm[TASK_NAME_SIZE]; /* As the kernel has it: for matching, never for output. */
    TitleReader *title_reader;
    bool is_title_pending; /* The names are to be redacted again when it has been read. */
    Reason reason;
    bool has_wake_history;
    ClientTraits *traits; /* May be NULL. */
    GArray *epolls;       /* An X server's descriptors; may be NULL. */
    double needed_at;     /* For a peer. */

    uint64_t cpu_ns;
    double next_reading;
    bool is_unreadable; /* The last reading failed, and that has been logged. */
    Detector *detector;
    History history;
    Serving serving;
    HangCandidate driver_candidate; /* Of kernel threads, if this client is responsible for them. */
    GpuUse *gpu_use[2];             /* The last two readings, the older first; each may be NULL. */
    struct Supervisor *supervisor;  /* Owned by daemon/incident; may be NULL. */
} MonitoredProcess;

MonitoredProcess *monitored_process_new(pid_t pid, const ProcStat *stat, Reason reason);
void monitored_process_free(MonitoredProcess *monitored, Tracing *tracing);

/* Returns false once the process has exited. Nothing here can block behind it. */
bool monitored_process_sample(MonitoredProcess *monitored, Tracing *tracing, const Config *config,
                              double now);
/* A quick reading of a display server's main thread, between samples. */
void monitored_process_check_serving(MonitoredProcess *monitored, Tracing *tracing,
                                     const Config *config, double now);
bool monitored_process_is_display_server(const MonitoredProcess *monitored);
/* The detector's candidate, overridden by what is known of its driver and its serving. */
HangCandidate monitored_process_get_candidate(const MonitoredProcess *monitored, double now,
                                              double settle);
