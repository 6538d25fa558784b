/* A process's last few seconds, as rates. */
#pragma once

#include "daemon/monitor/tracing.h"

enum {
    HISTORY_LENGTH = 40
};

typedef struct {
    double time, seconds;
    double cpu_seconds, ioctls, signals; /* NAN where they were not counted. */
} Interval;

typedef struct {
    Interval intervals[HISTORY_LENGTH];
    unsigned count;
    double last_time;
} History;

/* Each is NAN if it is unknown. */
typedef struct {
    double cpu_percent, ioctls_per_second, signals_per_second;
} Rates;

typedef struct {
    double time; /* The end of its interval. */
    Rates rates;
} RateSample;

/* `before` and `after` are arrays of ThreadState; both are NULL if nothing ran. */
void history_add(History *history, const Tracing *tracing, double now, const GArray *before,
                 const GArray *after);
/* Averaged over the last second or so. */
Rates history_get_rates(const History *history);
/* An array of RateSample, one for each interval, the oldest first. */
GArray *history_list_samples(const History *history);
