/* The daemon's status as a table. */
#pragma once

#include <sys/types.h>

#include "lib/base/json.h"

typedef struct {
    pid_t tid;
    const char *name;
    double cpu_seconds;
    char *state;
} ThreadRow;

typedef struct {
    pid_t pid;
    const char *user, *name, *state;
    double cpu_percent, gpu_percent, ioctls_per_second, signals_per_second; /* NAN if unknown. */
    char *uses;         /* Its role, APIs, devices and GPU memory. */
    const char *bundle; /* May be NULL. */
    GArray *threads;    /* ThreadRow; may be NULL. */
} ClientRow;

typedef struct {
    bool is_daemon_running;
    bool has_bpf;
    bool always_counts_ioctls;
    const char *probes_failure;  /* May be NULL. */
    const char *unlisted_reason; /* Why the requested pid is not listed; else NULL. */
    GArray *clients;             /* ClientRow */
} StatusTable;

/* The table borrows from `status`. */
StatusTable status_table_parse(const json_t *status);
void status_table_clear(StatusTable *table);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(StatusTable, status_table_clear)

/* `pid` is the requested one, or 0. */
GString *status_table_format(const StatusTable *table, pid_t pid);
