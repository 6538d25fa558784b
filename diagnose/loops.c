#include "diagnose/loops.h"

#include <math.h>
#include <stdlib.h>

#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/model/activity.h"

/* The values that one register took. */
typedef struct {
    GArray *passing; /* In order, those that only one half of the capture saw. */
    unsigned distinct;
    unsigned longest_phase; /* The most samples that one such value had. */
    uint64_t highest;
} Spread;

typedef struct {
    uint64_t value;
    unsigned position;
} Reading;

static int compare_readings(const void *a, const void *b)
{
    const Reading *first = a;
    const Reading *second = b;
    if (first->value != second->value)
        return first->value < second->value ? -1 : 1;
    return (int)first->position - (int)second->position;
}

/* How many whole machine states were seen in both halves of the capture. */
static unsigned count_recurring_states(const GPtrArray *samples)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(nullptr, nullptr);
    unsigned count = 0;
    for (guint i = 0; i < samples->len; i++) {
        const Registers *registers = &((const Sample *)samples->pdata[i])->registers;
        uint64_t state = 0;
        for (unsigned j = 0; j < registers->abi->register_count; j++)
            state = hash_mix(state, registers->value[j]);
        if (i < samples->len / 2)
            g_hash_table_add(earlier, GSIZE_TO_POINTER(state));
        else
            count += g_hash_table_remove(earlier, GSIZE_TO_POINTER(state));
    }
    return count;
}

static Spread spread_of(const GPtrArray *samples, unsigned number)
{
    unsigned count = samples->len;
    g_autofree Reading *readings = g_new(Reading, count);
    g_autofree bool *is_passing = g_new0(bool, count);
    for (unsigned i = 0; i < count; i++)
        readings[i] = (Reading){((const Sample *)samples->pdata[i])->registers.value[number], i};
    qsort(readings, count, sizeof(*readings), compare_readings);

    Spread spread = {.passing = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    for (unsigned start = 0, end = 0; start < count; start = end) {
        while (end < count && readings[end].value == readings[start].value)
            end++;
        spread.distinct++;
        spread.highest = readings[start].value;
        if (readings[start].position < count / 2 && readings[end - 1].position >= count / 2)
            continue;
        spread.longest_phase = MAX(spread.longest_phase, end - start);
        for (unsigned i = start; i < end; i++)
            is_passing[readings[i].position] = true;
    }
    for (unsigned i = 0; i < count; i++)
        if (is_passing[i])
            g_array_append_val(spread.passing,
                               ((const Sample *)samples->pdata[i])->registers.value[number]);
    return spread;
}

double loop_counter_rate(const Loop *loop, const uint64_t *values, size_t count, double seconds)
{
    double risen = 0;
    size_t falls = 0;
    for (size_t i = 1; i < count; i++) {
        bool is_narrow = values[i] <= UINT32_MAX && values[i - 1] <= UINT32_MAX;
        uint64_t step = values[i] - values[i - 1];
        step = is_narrow ? (uint32_t)step : step;
        if (step == 0 || step > (is_narrow ? INT32_MAX : INT64_MAX))
            falls++;
        else
            risen += (double)step;
    }
    bool polls = loop->yields || loop->makes_calls || loop->reads_clock;
    double rate = seconds > 0 ? risen / seconds : 0;
    bool is_counter = falls * 8 < count && rate <= MAX_COUNTER_RATE &&
                      rate >= (polls ? MIN_POLLING_COUNTER_RATE : MIN_BARE_COUNTER_RATE);
    return is_counter ? rate : 0;
}

static bool does_little_but_yield(const Thread *thread)
{
    uint32_t yields = activity_calls(thread, CALL_YIELD);
    return yields >= MIN_YIELDING_SAMPLES &&
           thread->last.cpu_ns - thread->first.cpu_ns < (uint64_t)yields * YIELD_TURN_NS;
}

static Loop survey(const Thread *thread)
{
    Loop loop = {
        .reads_clock = activity_calls(thread, CALL_CLOCK) >= MIN_SAMPLES,
        .yields =
            activity_calls(thread, CALL_YIELD) >= MIN_SAMPLES || does_little_but_yield(thread),
        .is_simple = true,
    };
    unsigned in_calls = 0;
    unsigned at_top = 0;
    FOR_EACH_VALUE(Sample, sample, thread->samples) {
        loop.reads_clock = loop.reads_clock || sample->reads_clock;
        loop.yields = loop.yields || sample->hints_spin;
        loop.live_from = MAX(loop.live_from, registers_sp(&sample->registers));
        in_calls += sample->in_call;
    }
    FOR_EACH_VALUE(Sample, sample, thread->samples)
        at_top += registers_sp(&sample->registers) == loop.live_from;
    /* Only a function that calls nothing keeps variables below its stack pointer. */
    if (at_top * 10 >= thread->samples->len * 9)
        loop.live_from -= thread->last.registers.abi->red_zone;
    loop.makes_calls = in_calls * 20 > thread->samples->len;
    return loop;
}

static bool stays_in_one_call(const Thread *thread)
{
    for (int kind = 0; kind < CALL_KINDS; kind++)
        if (activity_calls(thread, kind) > 0)
            return false;
    const Sample *first = &g_array_index(thread->samples, Sample, 0);
    FOR_EACH_VALUE(Sample, sample, thread->samples)
        if (!sample->in_kernel ||
            registers_pc(&sample->registers) != registers_pc(&first->registers))
            return false;
    return thread->process->counts_calls;
}

static bool is_address(const Thread *thread, uint64_t value)
{
    return maps_find(thread->process->maps, value) != nullptr;
}

/* A counter that climbs towards a number in another register is a loop's index. */
static bool has_bound(const Thread *thread, const Spread *spreads, uint64_t reached, double rate)
{
    for (unsigned i = 0; i < MAX_REGISTERS; i++) {
        uint64_t bound = spreads[i].highest;
        if (spreads[i].distinct == 1 && bound > reached && bound != UINT32_MAX &&
            !is_address(thread, bound) &&
            (double)(bound - reached) / rate < REACHABLE_BOUND_SECONDS)
            return true;
    }
    return false;
}

static bool moves_as_counter(const Thread *thread, const Spread *spreads, unsigned number,
                             Loop *loop)
{
    const Spread *spread = &spreads[number];
    double seconds = activity_cpu_share(thread) * thread->process->seconds;
    double rate = loop_counter_rate(loop, (const uint64_t *)(void *)spread->passing->data,
                                    spread->passing->len, seconds);
    if (rate == 0 || (spread->highest > UINT32_MAX && is_address(thread, spread->highest)))
        return false;
    if (loop->reads_clock) {
        loop->counter_rate = rate;
        return true;
    }
    /* Several are copies of one counter, or else the loop is adding something up. */
    if (loop->counter_rate > 0 && fabs(rate / loop->counter_rate - 1) > COUNTER_RATE_TOLERANCE)
        return false;
    loop->counter_rate = rate;
    return loop->makes_calls || loop->yields || !has_bound(thread, spreads, spread->highest, rate);
}

static bool registers_repeat(const Thread *thread, const GPtrArray *samples, const Clocks *clocks,
                             Loop *loop)
{
    const Abi *abi = ((const Sample *)samples->pdata[0])->registers.abi;
    /* Reading the clock leaves pieces of the time in the other registers. */
    RegisterMask judged = loop->reads_clock ? abi->callee_saved : ~register_bit(abi->pc);
    Spread spreads[MAX_REGISTERS] = {};
    for (unsigned i = 0; i < abi->register_count; i++)
        if (judged & register_bit(i))
            spreads[i] = spread_of(samples, i);

    /* A long cycle shows most of its values only once, but by chance it shows a few states twice.
     */
    bool is_long_cycle = count_recurring_states(samples) >= RECURRING_STATES;
    bool repeats = true;
    for (unsigned i = 0; repeats && i < abi->register_count; i++) {
        const Spread *spread = &spreads[i];
        if (!spread->passing)
            continue;
        if (loop->reads_clock && clocks_match_deadline(clocks, spread->highest))
            repeats = false;
        else if ((is_long_cycle || spread->passing->len * 2 <= samples->len) &&
                 spread->longest_phase < PHASE_SAMPLES)
            loop->is_simple = loop->is_simple && spread->distinct <= SIMPLE_LOOP_VALUES;
        else if (!loop->reads_clock ||
                 !clocks_match_now(clocks, spread->highest, thread->process->seconds))
            repeats = moves_as_counter(thread, spreads, i, loop);
    }
    for (unsigned i = 0; i < abi->register_count; i++)
        g_clear_pointer(&spreads[i].passing, g_array_unref);
    loop->is_simple = loop->is_simple || loop->yields || loop->reads_clock;
    return repeats && (loop->counter_rate == 0 || loop->is_simple);
}

Loop loop_examine(const Thread *thread, const Clocks *clocks)
{
    unsigned fewest = does_little_but_yield(thread) ? MIN_YIELDING_SAMPLES : MIN_SAMPLES;
    if (!thread->samples || thread->samples->len < fewest)
        return (Loop){.kind = LOOP_UNKNOWN};
    Loop loop = survey(thread);
    if (stays_in_one_call(thread)) {
        loop.kind = LOOP_IN_KERNEL;
        return loop;
    }

    g_autoptr(GPtrArray) samples = g_ptr_array_new();
    FOR_EACH_VALUE(Sample, sample, thread->samples)
        if (!sample->in_vdso)
            g_ptr_array_add(samples, sample);
    /* A loop that is hardly ever outside the clock's own code does no work there. */
    bool repeats =
        samples->len < MIN_SAMPLES / 3 || registers_repeat(thread, samples, clocks, &loop);
    loop.kind = repeats ? LOOP_REPEATS : LOOP_ADVANCES;
    return loop;
}
