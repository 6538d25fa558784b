#include "diagnose/progress.h"

#include <math.h>

#include "diagnose/loops.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

typedef struct {
    const Graph *graph;
    const Process *process;
    const Node *spinner; /* Any one. */
    unsigned spinners;
    bool has_counter;
    bool tells_time;
    bool takes_signals;
} Suspects;

static Suspects find_suspects(const Graph *graph, const Process *process)
{
    Suspects suspects = {.graph = graph, .process = process};
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->condition == CONDITION_SPINNING) {
            suspects.spinner = node;
            suspects.spinners++;
        }
        suspects.has_counter = suspects.has_counter || node->loop.counter_rate > 0;
        suspects.tells_time = suspects.tells_time || node->rearms || node->loop.reads_clock;
        suspects.takes_signals =
            suspects.takes_signals ||
            (thread->last.has_activity ? thread_signals(&thread->first, &thread->last) > 0
                                       : process->has_timer);
    }
    return suspects;
}

static bool is_scratch(const Suspects *suspects, const Change *change)
{
    if (change->stack_of) {
        const Node *node = graph_node(suspects->graph, change->stack_of);
        const Frame *caller = stack_own_frame(&change->stack_of->stack);
        if (node->condition == CONDITION_SPINNING)
            return change->address < node->loop.live_from;
        if (node->is_helper || change->stack_of->wait.kind == WAIT_GIL ||
            (caller && change->address < caller->sp))
            return true;
    }
    FOR_EACH(Thread, thread, suspects->process->threads)
        if ((isfinite(thread->wait.timeout) || thread->wait.kind == WAIT_GIL) &&
            wait_get_futex(&thread->wait)->address &&
            change->address - (wait_get_futex(&thread->wait)->address - FUTEX_NEIGHBOURHOOD) <
                2 * FUTEX_NEIGHBOURHOOD)
            return true;
    return false;
}

/* Takes a few values by turns, as a lock does. */
static bool flickers(const uint64_t *values, unsigned count)
{
    unsigned distinct = 0;
    bool comes_back = false;
    for (unsigned i = 0; i < count; i++) {
        unsigned earlier = 0;
        while (values[earlier] != values[i])
            earlier++;
        distinct += earlier == i;
        comes_back = comes_back || (earlier < i && values[i - 1] != values[i]);
    }
    /* A lock may also be caught held in only the first or the last copy. */
    bool differs_at_edge =
        values[1] == values[count - 2] && distinct <= 3 &&
        (values[0] != values[1]) + (values[count - 1] != values[1]) == (int)distinct - 1;
    return distinct * 2 <= count + 1 && (comes_back || differs_at_edge);
}

static bool is_time(const Suspects *suspects, const Change *change, uint64_t value)
{
    const Clocks *clocks = &suspects->graph->snapshot->clocks;
    double seconds = suspects->process->seconds;
    /* The second half of a timespec or timeval; in a 32-bit program, both are in one word. */
    return clocks_match_now(clocks, value, seconds) ||
           (value < 1000000000 && clocks_match_now(clocks, change->word_before, seconds)) ||
           (value >> 32 < 1000000000 && clocks_match_now(clocks, (uint32_t)value, seconds));
}

static bool is_poll_counter(const Suspects *suspects, const Change *change, unsigned count)
{
    const Node *node = change->stack_of    ? graph_node(suspects->graph, change->stack_of)
                       : change->is_static ? suspects->spinner
                                           : nullptr;
    /* A count that several busy threads share may be of work that they hand each other. */
    if (!node || node->condition != CONDITION_SPINNING || !node->loop.is_simple ||
        (!change->stack_of && suspects->spinners > 1))
        return false;
    uint64_t values[MAX_MEMORY_COPIES];
    bool is_upper_half = (uint32_t)change->values[0] == (uint32_t)change->values[count - 1];
    for (unsigned i = 0; i < count; i++)
        values[i] = is_upper_half ? change->values[i] >> 32 : change->values[i];
    double seconds = activity_cpu_share(node->thread) * suspects->process->seconds;
    return loop_counter_rate(&node->loop, values, count, seconds) > 0;
}

/* An interpreter allocates a new object for each time and difference that a wait loop computes. */
static bool is_yielding_interpreter(const Suspects *suspects)
{
    const Node *node = suspects->spinner;
    return suspects->spinners == 1 && node->thread->stack.runtime_frames && node->loop.yields;
}

static bool does_memory_advance(Suspects suspects, bool counts_unreached)
{
    const MemoryWatch *watch = &suspects.process->memory;
    if (watch->overflowed || (counts_unreached && watch->unreached_overflowed) ||
        (suspects.spinner && suspects.spinner->loop.reads_clock && watch->holds_deadline))
        return true;

    if (watch->copy_count < 2)
        return false;
    unsigned counters = 0;
    unsigned ticks_allowed = suspects.takes_signals ? 1 : 0; /* A timer's handler keeps a count. */
    FOR_EACH_VALUE(Change, change, watch->changes) {
        unsigned count = watch->copy_count;
        if (change->is_unreached && !counts_unreached)
            continue;
        if (change->is_shared)
            return true;
        if (is_yielding_interpreter(&suspects) || is_scratch(&suspects, change) ||
            (suspects.tells_time && is_time(&suspects, change, change->values[count - 1])))
            continue;
        /* Threads that pass work back and forth also flip a flag, and count what they passed. */
        bool may_be_turn = suspects.has_counter && suspects.spinners > 1 && !change->stack_of;
        if (flickers(change->values, count) && !may_be_turn && suspects.spinner)
            continue;
        if (is_poll_counter(&suspects, change, count) && counters++ < suspects.spinners)
            continue;
        if (!change->is_static || ticks_allowed-- == 0)
            return true;
    }
    return false;
}

MemoryProgress progress_in_memory(const Graph *graph, const Process *process)
{
    Suspects suspects = find_suspects(graph, process);
    bool advances = does_memory_advance(suspects, true);
    /* What a loop does not point to may have been changed by another thread that ran. */
    bool has_other_writer = false;
    FOR_EACH(Thread, thread, process->threads)
        has_other_writer |= thread->wait_key && thread_has_run(&thread->first, &thread->last);
    return (MemoryProgress){advances,
                            has_other_writer ? does_memory_advance(suspects, false) : advances};
}

bool progress_between_waits(const Snapshot *snapshot, const Thread *thread)
{
    const Registers *before = &thread->earlier_stack.caller;
    const Registers *after = &thread->stack.caller;
    RegisterMask compared =
        before->abi ? before->known & after->known & before->abi->callee_saved : 0;
    for (unsigned i = 0; i < MAX_REGISTERS; i++) {
        uint64_t step =
            MAX(before->value[i], after->value[i]) - MIN(before->value[i], after->value[i]);
        /* A far larger step is the nanoseconds of a new deadline. */
        bool counts = step > 0 && step <= MAX_EARLY_STEPS + 2 * (thread->last.timeslices -
                                                                 thread->first.timeslices);
        if ((compared & register_bit(i)) && counts &&
            !clocks_match_now(&snapshot->clocks, after->value[i], thread->process->seconds))
            return true;
    }
    return false;
}
