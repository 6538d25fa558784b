#include "lib/model/thread-state.h"

#include "lib/base/hash.h"

bool thread_is_asleep(const ThreadState *thread)
{
    return thread->state == 'S' || thread->state == 'D' || thread->state == 'I';
}

bool thread_is_stopped(const ThreadState *thread)
{
    return thread->state == 'T' || thread->state == 't';
}

bool thread_has_exited(const ThreadState *thread)
{
    return thread->state == 'Z' || thread->state == 'X';
}

uint64_t thread_wait_key(const ThreadState *thread)
{
    uint64_t key = hash_mix(registers_pc(&thread->registers), 0);
    key = hash_mix(key, registers_sp(&thread->registers));
    /* The array of a poll may be allocated anew for each. */
    uint64_t object = thread->call.arguments[thread->call.kind == CALL_POLL ? 1 : 0];
    /* A condition variable's waiters move between its two adjacent futex words. */
    return hash_mix(key, thread->call.kind == CALL_FUTEX ? object & ~(uint64_t)7 : object);
}

double thread_busy_share(const ThreadState *before, const ThreadState *after, double seconds)
{
    /* Time in the queue is only added up when the thread gets its turn. */
    if (before->state == 'R' && after->state == 'R' && before->timeslices == after->timeslices)
        return 1;
    uint64_t busy_ns = after->cpu_ns - before->cpu_ns + after->queued_ns - before->queued_ns;
    return seconds > 0 ? (double)busy_ns / 1e9 / seconds : 0;
}

bool thread_has_run(const ThreadState *before, const ThreadState *after)
{
    return before->timeslices != after->timeslices || before->cpu_ns != after->cpu_ns;
}

bool thread_is_in_event_loop(const ThreadState *thread)
{
    const SystemCall *call = &thread->call;
    return call->kind == CALL_EVENT_LOOP || call->kind == CALL_SELECT ||
           (call->kind == CALL_POLL && (uint32_t)call->arguments[1] >= EVENT_LOOP_DESCRIPTORS);
}

uint32_t thread_results(const ThreadState *before, const ThreadState *after, enum call_kind kind,
                        enum call_result result)
{
    return after->activity.calls[kind][result] - before->activity.calls[kind][result];
}

uint32_t thread_event_loop_turns(const ThreadState *before, const ThreadState *after)
{
    return thread_calls(before, after, CALL_EVENT_LOOP) + thread_calls(before, after, CALL_SELECT);
}

uint32_t thread_calls(const ThreadState *before, const ThreadState *after, enum call_kind kind)
{
    uint32_t count = 0;
    for (int result = 0; result < CALL_RESULTS; result++)
        count += thread_results(before, after, kind, result);
    return count;
}

uint32_t thread_signals(const ThreadState *before, const ThreadState *after)
{
    uint32_t count = 0;
    for (int i = 0; i < SIGNAL_COUNT; i++)
        count += after->activity.signals[i] - before->activity.signals[i];
    return count;
}
