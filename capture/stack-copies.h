/* Copies each thread's stack together with the registers that belong to it. */
#pragma once

#include "capture/advisor.h"
#include "lib/procfs/target.h"
#include "probes/probes.h"

/* For a thread that is not on a CPU. Whether it stayed off is the caller's to check. */
void stack_copy(const Target *target, const ThreadState *state, Stack *stack);
/* For every thread, from just after a reading. Those that run are sampled. */
void stack_copy_all(Target *target, const Probes *probes, const CaptureAdvisor *advisor,
                    Snapshot *snapshot);
