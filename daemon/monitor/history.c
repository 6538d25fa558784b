#include "daemon/monitor/history.h"

#include <math.h>

#include "lib/base/each.h"

static constexpr double RATE_SECONDS = 1.1;
static constexpr double OLDEST_COUNT_SECONDS = 3.5;

void history_add(History *history, const Tracing *tracing, double now, const GArray *before,
                 const GArray *after)
{
    Interval interval = {
        .time = now,
        .seconds = now - history->last_time,
        .ioctls = !after || tracing_counted_ioctls(tracing, history->last_time) ? 0 : NAN,
        .signals = !after || tracing->probes ? 0 : NAN,
    };
    /* Threads keep their order, so one pass pairs them. */
    guint from = 0;
    FOR_EACH_VALUE(ThreadState, thread, after) {
        guint at = from;
        while (before && at < before->len &&
               g_array_index(before, ThreadState, at).tid != thread->tid)
            at++;
        const ThreadState fresh = {};
        const ThreadState *earlier = &fresh;
        if (before && at < before->len)
            earlier = &g_array_index(before, ThreadState, from = at);
        interval.cpu_seconds += (double)(thread->cpu_ns - earlier->cpu_ns) / 1e9;
        interval.ioctls += thread->activity.ioctl.count - earlier->activity.ioctl.count;
        interval.signals += thread_signals(earlier, thread);
    }
    if (history->last_time > 0)
        history->intervals[history->count++ % HISTORY_LENGTH] = interval;
    history->last_time = now;
}

static const Interval *get_recent_interval(const History *history, unsigned age)
{
    return age < MIN(history->count, HISTORY_LENGTH)
               ? &history->intervals[(history->count - 1 - age) % HISTORY_LENGTH]
               : nullptr;
}

/* Intervals in which nothing ran say nothing of the others. */
static double get_last_ioctl_rate(const History *history)
{
    const Interval *interval;
    for (unsigned i = 0; (interval = get_recent_interval(history, i)) &&
                         history->last_time - interval->time < OLDEST_COUNT_SECONDS;
         i++)
        if (interval->cpu_seconds > 0 && !isnan(interval->ioctls))
            return interval->ioctls / interval->seconds;
    return NAN;
}

static Rates compute_rates(const Interval *interval)
{
    return (Rates){
        .cpu_percent = 100 * interval->cpu_seconds / interval->seconds,
        .ioctls_per_second = interval->ioctls / interval->seconds,
        .signals_per_second = interval->signals / interval->seconds,
    };
}

Rates history_get_rates(const History *history)
{
    Interval sum = {};
    const Interval *interval;
    for (unsigned i = 0; sum.seconds < RATE_SECONDS && (interval = get_recent_interval(history, i));
         i++) {
        sum.seconds += interval->seconds;
        sum.cpu_seconds += interval->cpu_seconds;
        sum.signals += interval->signals;
        sum.ioctls += interval->ioctls;
    }
    if (isnan(sum.ioctls))
        sum.ioctls = get_last_ioctl_rate(history) * sum.seconds;
    return compute_rates(&sum);
}

GArray *history_list_samples(const History *history)
{
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(RateSample));
    for (unsigned i = MIN(history->count, HISTORY_LENGTH); i-- > 0;) {
        const Interval *interval = get_recent_interval(history, i);
        RateSample sample = {interval->time, compute_rates(interval)};
        g_array_append_val(samples, sample);
    }
    return samples;
}
