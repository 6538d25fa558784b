#include "daemon/incident/recheck-cache.h"

#include <math.h>

#include "daemon/incident/hang-thresholds.h"

static int find_entry(const RecheckCache *recheck_cache, uint64_t signature)
{
    for (int i = 0; i < MAX_RECHECK_ENTRIES; i++)
        if (recheck_cache->entries[i].signature == signature)
            return i;
    return -1;
}

bool recheck_cache_contains(const RecheckCache *recheck_cache, uint64_t signature, double now)
{
    int index = find_entry(recheck_cache, signature);
    return index >= 0 && now < recheck_cache->entries[index].expiry;
}

bool recheck_cache_allows_capture(const RecheckCache *recheck_cache, const HangCandidate *candidate,
                                  bool has_roamed, double now)
{
    if (candidate->signature == 0)
        return false;
    bool is_within_budget =
        !candidate->is_routine ||
        now >= recheck_cache->routine_paced_until - ROUTINE_BURST_COUNT * ROUTINE_PERIOD_SECONDS;
    if (recheck_cache_contains(recheck_cache, candidate->signature, now))
        return has_roamed && is_within_budget &&
               now - recheck_cache->captured_at >= RECHECK_PERIOD_SECONDS;
    bool has_new_lock_wait = candidate->locks && candidate->locks != recheck_cache->locks;
    return has_new_lock_wait ||
           (is_within_budget &&
            now >= recheck_cache->paced_until - RECHECK_BURST_COUNT * RECHECK_PERIOD_SECONDS);
}

void recheck_cache_clear(RecheckCache *recheck_cache)
{
    memset(recheck_cache->entries, 0, sizeof(recheck_cache->entries));
}

static void charge_capture(double *paced_until, double period_seconds, int burst_count, double now)
{
    *paced_until = CLAMP(*paced_until, now, now + burst_count * period_seconds) + period_seconds;
}

void recheck_cache_add(RecheckCache *recheck_cache, const HangCandidate *candidate,
                       bool is_permanent, double now)
{
    int index = find_entry(recheck_cache, candidate->signature);
    double interval =
        index < 0 ? RECHECK_PERIOD_SECONDS
                  : MIN(2 * recheck_cache->entries[index].interval, MAX_RECHECK_INTERVAL_SECONDS);
    if (index < 0)
        index = (int)(recheck_cache->count++ % MAX_RECHECK_ENTRIES);
    recheck_cache->entries[index] =
        (RecheckEntry){candidate->signature, is_permanent ? INFINITY : now + interval, interval};
    recheck_cache->captured_at = now;
    recheck_cache->locks = candidate->locks;
    charge_capture(&recheck_cache->paced_until, RECHECK_PERIOD_SECONDS, RECHECK_BURST_COUNT, now);
    if (candidate->is_routine)
        charge_capture(&recheck_cache->routine_paced_until, ROUTINE_PERIOD_SECONDS,
                       ROUTINE_BURST_COUNT, now);
}
