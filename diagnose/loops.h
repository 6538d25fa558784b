/* Tells a loop that goes nowhere from a computation, by samples of a thread's registers. */
#pragma once

#include "lib/model/loop.h"
#include "lib/model/snapshot.h"

Loop loop_examine(const Thread *thread, const Clocks *clocks);

/* The rate at which these values rise, if they do so as this loop's poll counter could; else 0. */
double loop_counter_rate(const Loop *loop, const uint64_t *values, size_t count, double seconds);
