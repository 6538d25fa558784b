/* What the parts of hangwatchd share. */
#pragma once

#include <stdio.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-event.h>

#include "daemon/monitor/process-table.h"

typedef struct {
    pid_t pid;
    double due;
} Command;

typedef struct {
    sd_event *event;
    sd_bus *bus; /* NULL while there is none. */
    double next_connection;
    ProcessTable process_table;
    pid_t under;
    int runner; /* The channel to `hangwatch run`, if this is its private daemon; else -1. */
    pid_t command_to_kill; /* The command of `run --kill`; else 0. */
    const char *store;
    FILE *timeline;             /* Where trackers' events are recorded; usually NULL. */
    const char *probes_failure; /* NULL if they are loaded. */
    bool should_have_probes;    /* They are not, though it is root and the kernel supports them. */

    GPtrArray *jobs;
    GArray *unreaped;       /* Workers that were killed, and have yet to exit. */
    GArray *commands;       /* Those that the config has started. */
    GHashTable *incidents;  /* Pid to its open Incident. */
    GHashTable *recoveries; /* A location hash to how often a hang there has ended by itself. */
    GHashTable *markers;    /* Pid to what the last daemon noted of its incident. */
    double markers_due;
    GHashTable *kill_candidates;
    double kills_reviewed_at;
    GHashTable *rate_limits;
    double boot_time; /* By the wall clock, as that was when the daemon started. */
    bool is_stopping;
    unsigned incident_counts[VERDICT_KINDS];
    double trim_due;
    double metrics_due; /* 0 asks for them to be written at the next tick. */
    bool metrics_are_failing;
    double status_requested_at, status_traced_at;
    bool status_holds_tracing;
} Daemon;
