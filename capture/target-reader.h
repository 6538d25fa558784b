/* Opens a Target, and takes readings of it. */
#pragma once

#include "lib/procfs/target.h"
#include "probes/probes.h"

/* Adds the process to the snapshot, with a first reading of its threads. Of a private process it
 * reads only what any user can, and takes the rest as a summary. */
Target *target_open(Snapshot *snapshot, const Probes *probes, pid_t pid, GError **error);
void target_free(void *target);

/* Replaces the process's copy of the agent's state, if it has one. */
void target_read_agent_state(Target *target);
/* These return false or NULL if the task has exited, or if they have set `read_failure`. */
bool target_read_thread(Target *target, const Probes *probes, pid_t tid, ThreadState *state);
GArray *target_read_states(Target *target, const Probes *probes);
/* Takes a reading of every thread into `last`. Returns false if threads came or went. */
bool target_read_threads(Target *target, const Probes *probes);
