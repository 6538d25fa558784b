/* Tells whether any process in a tree is making progress, from what the daemon can read without
 * blocking. It errs toward progress, since its answer leads to a kill. */
#pragma once

#include "daemon/monitor/monitored-process.h"

typedef struct {
    GHashTable *counters; /* By pid; NULL before the first update. */
    GHashTable *sleepers; /* Tid to its timeslices, for timed waits at the first update. */
    double updated_at;
    double progress_at;
} TreeProgress;

/* `processes` is an array of MonitoredProcess: the whole tree, just sampled. */
void tree_progress_update(TreeProgress *progress, const GPtrArray *processes, double now);
void tree_progress_clear(TreeProgress *progress);

/* Whether each of its threads is in a wait that no timeout ends. */
bool process_waits_without_timeout(const MonitoredProcess *process);
