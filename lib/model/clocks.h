/* Tells readings of the clock from other numbers. Time passing is not progress. */
#pragma once

#include <stdint.h>

typedef struct {
    double monotonic, realtime, cycles, cycles_per_second;
} Clocks;

/* Whether `value` is about now, in any usual unit. `seconds` is how long the capture lasted. */
bool clocks_match_now(const Clocks *clocks, uint64_t value, double seconds);
/* Whether it is in the next few minutes. */
bool clocks_match_deadline(const Clocks *clocks, uint64_t value);
