/* Looks for progress that a thread's registers do not show. */
#pragma once

#include "diagnose/graph.h"

typedef struct {
    bool by_any_thread, by_spinner;
} MemoryProgress;

/* Whether memory changed by more than the process's spinning and polling threads explain. */
MemoryProgress progress_in_memory(const Graph *graph, const Process *process);
/* Whether the code that calls a timed wait keeps a count, as a loop with an end does. */
bool progress_between_waits(const Snapshot *snapshot, const Thread *thread);
