/* What a verdict allows to be done about it: how soon to save it, and whether to kill. */
#pragma once

#include "lib/model/diagnosis.h"

/* For how long something that is under way could yet end the hang; 0 for nothing, and INFINITY if
 * its end is not known. */
double restraint_get_grace_seconds(const Graph *graph, const Verdict *verdict);
/* For a thread that wants a lock which it holds: the time until another thread, process or
 * timer could release it as it would a semaphore; else 0. */
double restraint_get_release_seconds(const Graph *graph, const Verdict *verdict);
Standstill restraint_get_standstill(const Graph *graph, const Verdict *verdict);

bool uses_gpu_hardware(const Thread *thread);
/* Whether the thread's wait may be for hardware that is still working. */
bool gpu_may_be_slow(const Node *node);
