#include "daemon/monitor/tracing.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"

void tracing_hold(Tracing *tracing, bool *held, bool hold)
{
    if (*held == hold)
        return;
    *held = hold;
    bool has_other_holders = hold ? tracing->holders++ > 0 : --tracing->holders > 0;
    bool was_failing = probes_get_trace_failure(tracing->probes);
    /* Each new holder retries an attachment that failed for an earlier one. */
    if (has_other_holders && !(hold && was_failing))
        return;
    probes_trace_calls(tracing->probes, hold);
    if (!was_failing && probes_get_trace_failure(tracing->probes))
        complain("%s; system calls are not counted", probes_get_trace_failure(tracing->probes));
    tracing->since = monotonic_seconds();
}

bool tracing_counted_ioctls(const Tracing *tracing, double time)
{
    return probes_always_counts_ioctls(tracing->probes) ||
           (probes_counts_calls(tracing->probes) && tracing->since <= time);
}
