/* Notices a kernel thread that is stuck in a GPU driver, which can freeze the screen while every
 * process appears healthy. */
#pragma once

#include "daemon/monitor/detector.h"

typedef struct {
    GHashTable *tracks; /* By pid; may be NULL. */
    double next_poll;
    HangCandidate candidate;
} DriverThreads;

void driver_threads_poll(DriverThreads *threads, double now);
void driver_threads_clear(DriverThreads *threads);
