#include "diagnose/history.h"

#include <math.h>

#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"

WaitEndings history_get_endings(const Thread *thread)
{
    WaitEndings endings = {.age_seconds = INFINITY, .timeout_age_seconds = INFINITY};
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers) {
        if (!waker->is_for_current_wait)
            continue;
        if (waker->tid) {
            endings.count += waker->count;
            endings.age_seconds = MIN(endings.age_seconds, waker->age_seconds);
        } else {
            endings.timeout_count += waker->count;
            endings.timeout_age_seconds = MIN(endings.timeout_age_seconds, waker->age_seconds);
            endings.first_timeout_age_seconds =
                MAX(endings.first_timeout_age_seconds, waker->first_age_seconds);
        }
    }
    return endings;
}

const Waker *history_find_regular_waker(const Thread *thread)
{
    const Waker *regular = nullptr;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        if (waker->tid && waker->is_for_current_wait && (!regular || waker->count > regular->count))
            regular = waker;
    /* A pipe that another process wrote to is not one by which the threads wake each other. */
    bool has_lost_writer = regular && regular->pid != thread->process->pid && regular->has_exited &&
                           wait_get_descriptors(&thread->wait)->type == AWAITED_PIPE &&
                           !thread->wait.peers;
    return has_lost_writer || history_get_endings(thread).count >= MIN_CYCLE_COUNT ? regular
                                                                                   : nullptr;
}

static double get_span_seconds(const Waker *waker)
{
    return waker->first_age_seconds - waker->age_seconds;
}

static double get_mean_gap_seconds(const Waker *waker)
{
    return get_span_seconds(waker) / MAX(waker->count - 1, 1);
}

const Waker *history_find_frame_cycle(const Thread *thread)
{
    const Waker *latest = nullptr;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        if (!waker->is_for_current_wait && waker->count >= MIN_CYCLE_COUNT &&
            get_span_seconds(waker) >= MIN_FRAME_CYCLE_SECONDS &&
            get_mean_gap_seconds(waker) <= MAX_FRAME_SECONDS &&
            (!latest || waker->age_seconds < latest->age_seconds))
            latest = waker;
    return latest;
}

unsigned history_count_wake_ups(const Thread *thread)
{
    unsigned count = 0;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        count += waker->count;
    return count;
}

bool history_has_other_waits(const Thread *thread)
{
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        if (!waker->is_for_current_wait)
            return true;
    return false;
}

double history_get_running_seconds(const Thread *thread)
{
    double seconds = thread->history.age_seconds;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        seconds = MIN(seconds, waker->age_seconds);
    return seconds;
}

/* On a crowded machine, even a thread that never means to pause does so now and then. */
static double get_resumed_age_seconds(const Waker *waker)
{
    bool was_only_delayed = waker->longest_gap_seconds <= MAX_DELAY_SECONDS &&
                            waker->first_age_seconds - waker->resumed_age_seconds <
                                MAX_STEP_SECONDS * waker->resumed_count;
    return was_only_delayed ? waker->first_age_seconds : waker->resumed_age_seconds;
}

double history_get_steady_seconds(const Thread *thread, bool only_by_timer)
{
    double seconds = 0;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers) {
        double max_gap =
            MAX(SHORT_TIMEOUT_SECONDS, STEADY_GAP_FACTOR * get_mean_gap_seconds(waker));
        if ((waker->tid && only_by_timer) || waker->count < MIN_TICK_COUNT ||
            waker->age_seconds > max_gap)
            continue;
        seconds =
            MAX(seconds, waker->longest_gap_seconds <= max_gap ? waker->first_age_seconds
                                                               : get_resumed_age_seconds(waker));
    }
    return seconds;
}

bool history_has_started_stepping(const Thread *thread, double within_seconds)
{
    /* What it has done since its history began may be much older. */
    double max_age = MIN(within_seconds, thread->history.age_seconds - SHORT_TIMEOUT_SECONDS);
    bool is_stepping = false;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers) {
        if (waker->tid || waker->age_seconds > SHORT_TIMEOUT_SECONDS ||
            waker->resumed_age_seconds == waker->age_seconds)
            continue;
        if (get_resumed_age_seconds(waker) > max_age)
            return false;
        is_stepping = true;
    }
    return is_stepping;
}

GHashTable *history_list_wakers(const Snapshot *snapshot)
{
    GHashTable *wakers = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Process, process, snapshot->processes)
        FOR_EACH(Thread, thread, process->threads)
            FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
                /* A new thread tells its creator that it has started, and hands over locks. */
                if (waker->is_for_current_wait || waker->count >= MIN_CYCLE_COUNT)
                    g_hash_table_add(wakers, GINT_TO_POINTER(waker->tid));
    return wakers;
}
