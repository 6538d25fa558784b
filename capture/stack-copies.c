#include "capture/stack-copies.h"

#include "capture/kernel-stacks.h"
#include "capture/sampler.h"
#include "capture/target-reader.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/procfs/access.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/threads.h"

/* Frames further out than this rarely change, and are read when they are needed. */
static constexpr int MAX_COPY_SIZE = 65536;
static constexpr double RUNNING_THREAD_SECONDS = 0.5;

static void copy_memory(const Target *target, Stack *stack)
{
    uint64_t sp = registers_sp(&stack->registers);
    const Mapping *mapping = maps_find(target->memory.maps, sp);
    size_t size = mapping ? MIN(mapping->end - sp, MAX_COPY_SIZE) : 0;
    void *bytes = g_malloc(size);
    stack->memory = g_bytes_new_take(bytes, memory_read_some(&target->memory, sp, bytes, size));
}

void stack_copy(const Target *target, const ThreadState *state, Stack *stack)
{
    stack_clear(stack);
    stack->registers = state->registers;
    if (!state->on_cpu && state->registers.known)
        copy_memory(target, stack);
}

static bool stayed_off_cpu(const ThreadState *before, const ThreadState *after)
{
    return !before->on_cpu && !after->on_cpu && !thread_has_run(before, after);
}

static bool copy_at_rest(Target *target, const Probes *probes, Thread *thread)
{
    ThreadState before;
    ThreadState after;
    if (!target_read_thread(target, probes, thread->tid, &before) || thread_has_exited(&before)) {
        stack_clear(&thread->stack);
        return true;
    }
    stack_copy(target, &before, &thread->stack);
    if (target_read_thread(target, probes, thread->tid, &after) && stayed_off_cpu(&before, &after))
        return true;
    stack_clear(&thread->stack);
    return false;
}

typedef struct {
    Thread *thread;
    Sampler *sampler;
    bool is_refused;
} Pending;

static bool copy_by_stopping(Thread *thread)
{
    PtraceSample ptrace_sample;
    if (!access_ptrace_sample(thread->tid, PTRACE_SAMPLE_STACK, &ptrace_sample))
        return false;
    thread->stack.registers = ptrace_sample.registers;
    thread->stack.memory = g_bytes_new(ptrace_sample.words, ptrace_sample.size);
    return true;
}

static bool copy_running(Pending *pending, const CaptureAdvisor *advisor, const Clocks *clocks,
                         double deadline)
{
    Thread *thread = pending->thread;
    if (!pending->sampler && !pending->is_refused) {
        /* Other threads' samplers are closed as they finish. */
        if (!descriptors_are_available())
            return false;
        pending->sampler = sampler_of_stack(thread->tid);
        pending->is_refused = !pending->sampler;
    }
    if (pending->is_refused)
        return monotonic_seconds() < deadline && copy_by_stopping(thread);
    g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (!sampler_take_stack(pending->sampler, &thread->stack, addresses))
        return false;
    if (addresses->len > 0 && advisor->examine_loop(thread, clocks).kind == LOOP_IN_KERNEL)
        thread->kernel_frames = kernel_stack_from_addresses(addresses);
    return true;
}

static void pending_clear(void *pending)
{
    sampler_free(((Pending *)pending)->sampler);
}

/* Enough to tell which threads have run since, at a third of the cost of a whole reading. */
static GArray *read_schedules(Target *target)
{
    const Process *process = target->process;
    g_autoptr(GArray) states =
        g_array_sized_new(FALSE, FALSE, sizeof(ThreadState), process->threads->len);
    FOR_EACH(Thread, thread, process->threads) {
        ThreadState state = thread->last;
        if (!thread_read_schedule(process->pid, &state))
            return target_read_states(target, nullptr);
        g_array_append_val(states, state);
    }
    return g_steal_pointer(&states);
}

static GArray *copy_sleepers(Target *target, const Probes *probes)
{
    Process *process = target->process;
    FOR_EACH(Thread, thread, process->threads)
        stack_copy(target, &thread->last, &thread->stack);

    g_autoptr(GArray) states = probes ? target_read_states(target, probes) : read_schedules(target);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_VALUE(ThreadState, state, states)
        g_hash_table_insert(by_tid, GINT_TO_POINTER(state->tid), state);
    GArray *pending = g_array_new(FALSE, FALSE, sizeof(Pending));
    g_array_set_clear_func(pending, pending_clear);
    FOR_EACH(Thread, thread, process->threads) {
        const ThreadState *after = g_hash_table_lookup(by_tid, GINT_TO_POINTER(thread->tid));
        if (!after || thread_has_exited(after) || stayed_off_cpu(&thread->last, after))
            continue;
        stack_clear(&thread->stack);
        g_array_append_val(pending, ((Pending){.thread = thread}));
    }
    return pending;
}

void stack_copy_all(Target *target, const Probes *probes, const CaptureAdvisor *advisor,
                    Snapshot *snapshot)
{
    if (target->memory.fd < 0)
        return;
    g_autoptr(GArray) pending = copy_sleepers(target, probes);
    double due = monotonic_seconds() + RUNNING_THREAD_SECONDS;
    while (pending->len > 0 && monotonic_seconds() < due) {
        for (guint i = pending->len; i-- > 0;) {
            Pending *one = &g_array_index(pending, Pending, i);
            if (copy_at_rest(target, probes, one->thread) ||
                copy_running(one, advisor, &snapshot->clocks, due))
                g_array_remove_index_fast(pending, i);
        }
        sleep_seconds(pending->len ? 100e-6 : 0);
    }
    if (pending->len > 0)
        snapshot_add_gap(snapshot, "stacks of running threads",
                         "they could not be sampled in time; root can read more");
}
