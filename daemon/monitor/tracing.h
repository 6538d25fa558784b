/* Keeps the system call tracepoints attached for as long as anything needs them, and no longer. */
#pragma once

#include "probes/probes.h"

typedef struct {
    Probes *probes; /* May be NULL. */
    unsigned holders;
    double since; /* When they were attached. */
} Tracing;

/* `held` is the holder's own record of whether it holds them. */
void tracing_hold(Tracing *tracing, bool *held, bool hold);
/* Whether every ioctl since `time` was counted. */
bool tracing_counted_ioctls(const Tracing *tracing, double time);
