/* Gathers register samples from the threads of a process that are found running. */
#pragma once

#include "capture/advisor.h"
#include "lib/procfs/target.h"

typedef struct Sampling Sampling;

/* `window` is about how long it will go on. */
Sampling *sampling_new(Target *target, double window);
/* To be called after each reading of the threads. */
void sampling_continue(Sampling *sampling);
void sampling_free(Sampling *sampling);

/* For loops that otherwise stand still, checks whether the vector registers move. */
void sampling_check_vectors(Target *target, const CaptureAdvisor *advisor, Snapshot *snapshot);
