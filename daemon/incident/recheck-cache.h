/* Remembers the states in which a client has been captured, and paces further captures. */
#pragma once

#include "daemon/monitor/detector.h"

enum {
    MAX_RECHECK_ENTRIES = 32
};

typedef struct {
    uint64_t signature;
    double expiry, interval;
} RecheckEntry;

typedef struct {
    RecheckEntry entries[MAX_RECHECK_ENTRIES];
    unsigned count;
    double captured_at;
    uint64_t locks; /* Of the candidate that was last captured. */
    double paced_until, routine_paced_until;
} RecheckCache;

/* `has_roamed` says that a busy thread has moved since the last capture. */
bool recheck_cache_allows_capture(const RecheckCache *recheck_cache, const HangCandidate *candidate,
                                  bool has_roamed, double now);
/* Unless `is_permanent`, the state is captured again, at growing intervals. */
void recheck_cache_add(RecheckCache *recheck_cache, const HangCandidate *candidate,
                       bool is_permanent, double now);
/* Keeps the pacing. */
void recheck_cache_clear(RecheckCache *recheck_cache);
bool recheck_cache_contains(const RecheckCache *recheck_cache, uint64_t signature, double now);
