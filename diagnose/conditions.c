#include "diagnose/conditions.h"

#include <math.h>
#include <signal.h>

#include "diagnose/callbacks.h"
#include "diagnose/loops.h"
#include "diagnose/messages.h"
#include "diagnose/progress.h"
#include "diagnose/stalls.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/agent-state.h"
#include "lib/model/stacks.h"

static constexpr uint64_t QUIT_SIGNALS =
    1 << (SIGHUP - 1) | 1 << (SIGINT - 1) | 1 << (SIGTERM - 1) | 1 << (SIGCHLD - 1);

static bool is_semaphore(const Thread *thread)
{
    /* Without debug symbols, glibc's semaphore wait has no name, and the others do. */
    return thread->wait.kind == WAIT_CONDITION &&
           !stack_top_has_role(&thread->stack,
                               FUNCTION_CONDITION | FUNCTION_BARRIER | FUNCTION_ONCE);
}

/* A handler can post a semaphore, write to a pipe or set a flag, but not unlock or broadcast. */
static bool signal_could_end_wait(const Node *node)
{
    const Thread *thread = node->thread;
    const Process *process = thread->process;
    const Wait *wait = &thread->wait;
    if (process->has_timer && wait->owner == 0 &&
        (!wait_is_for_lock(wait) || wait->kind == WAIT_FILE_LOCK))
        return true;
    bool is_on_own_descriptor =
        (wait->kind == WAIT_READ || wait->kind == WAIT_POLL) && !wait->peers;
    /* A request to quit is not what a queue or a task is awaited for. */
    bool has_purpose = thread_get_wait_purpose(thread) != PURPOSE_UNKNOWN || wait->is_demanding;
    return process->awaited_signals & ~(has_purpose ? QUIT_SIGNALS : 0) &&
           (node->rearms || is_semaphore(thread) || is_on_own_descriptor);
}

/* In a GPU's ioctl, and waiting there for something other than work. */
static bool is_held_in_driver(const Thread *thread)
{
    const Wait *wait = &thread->wait;
    return wait->kind == WAIT_DEVICE && wait->device.ioctl_name && !wait->device.is_for_work &&
           thread->kernel_frames && g_str_has_prefix(wait->device.ioctl_name, "DRM_IOCTL_MODE_") &&
           !kernel_stack_waits_for_fence(thread->kernel_frames);
}

/* A compositor keeps a hidden window's buffers for as long as it likes. */
static bool waits_to_be_shown(const Thread *thread)
{
    const AgentThread *entry = agent_find_thread(thread->process->agent_state, thread->inner_tid);
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        if (frame->location->callee &&
            function_has_role(frame->location->callee->function, FUNCTION_PRESENT_WAIT))
            return true;
    return stack_find(&thread->stack, FUNCTION_PRESENT_WAIT) ||
           (entry && entry->flags & CALL_IS_OPEN &&
            function_has_role(agent_get_newest_call(entry)->name.text, FUNCTION_PRESENT_WAIT));
}

static bool sleeps_for_gpu(const Node *node)
{
    const Thread *thread = node->thread;
    const Wait *wait = &thread->wait;
    const AgentThread *call = activity_get_blocking_call(thread);
    if (wait->kind == WAIT_DEVICE)
        return true;
    if (wait->peers || wait->owner ||
        (wait->kind == WAIT_CONDITION && thread_waits_for_lock(thread)))
        return false;
    if (call && !(call->flags & CALL_HAS_TIMEOUT))
        return true;
    bool is_passive = wait->kind == WAIT_CONDITION || wait->kind == WAIT_SLEEP;
    return is_passive && (call || thread_runtime_entry(thread)) &&
           (node->rearms || isinf(wait->timeout));
}

static Condition condition_asleep(Node *node)
{
    const Thread *thread = node->thread;
    const Wait *wait = &thread->wait;
    if (thread->last.state == 'D' || is_held_in_driver(thread))
        return CONDITION_IN_KERNEL;
    if (!wait->peers && !wait->owner && waits_to_be_shown(thread))
        return CONDITION_WAKEABLE;
    if (sleeps_for_gpu(node)) {
        node->waits_for_gpu = !node->is_helper;
        return CONDITION_WAITING;
    }
    if (wait_is_opaque(wait) || wait->is_open_ended)
        return CONDITION_WAKEABLE;
    if (isfinite(wait->timeout) && (!node->rearms || wait->kind == WAIT_SLEEP))
        return CONDITION_TIMED;
    if (wait->kind == WAIT_PAUSE || wait->kind == WAIT_SLEEP)
        return thread->process->awaited_signals ? CONDITION_WAKEABLE : CONDITION_PAUSED;
    /* An event loop with nothing to watch is at rest; it waits for nothing in particular. */
    if (wait->kind == WAIT_POLL && !wait_get_descriptors(wait)->is_on_streams && !wait->peers &&
        thread->tid == thread->process->pid)
        return CONDITION_WAKEABLE;
    node->awaits_only_signal = signal_could_end_wait(node);
    return node->awaits_only_signal ? CONDITION_WAKEABLE : CONDITION_WAITING;
}

static Condition mark_working(Node *node, Progress progress)
{
    node->progress = progress;
    return CONDITION_WORKING;
}

static Progress find_loop_progress(const Node *node)
{
    if (node->loop.kind == LOOP_ADVANCES)
        return PROGRESS_NEW_STATES;
    return node->thread->vectors == VECTORS_CHANGING ? PROGRESS_VECTORS : PROGRESS_UNOBSERVED;
}

static Condition condition_busy(const Snapshot *snapshot, Node *node)
{
    const Thread *thread = node->thread;
    Messages messages = node->messages;
    if (messages == MESSAGES_MOVING)
        return mark_working(node, PROGRESS_MESSAGES);
    if (messages == MESSAGES_AWAITED || activity_is_listening(thread))
        return CONDITION_LISTENING;
    node->loop = loop_examine(thread, &snapshot->clocks);
    const Loop *loop = &node->loop;
    if (loop->kind == LOOP_IN_KERNEL)
        return CONDITION_IN_KERNEL;

    bool repeats = loop->kind == LOOP_REPEATS;
    if (snapshot->is_screening) {
        /* A crowd of spinners leaves each too little CPU time to be judged. */
        repeats = repeats || (loop->kind == LOOP_UNKNOWN && !thread->wait_key);
    } else if (loop->makes_calls && !thread->process->counts_calls) {
        /* The calls may be doing work that we cannot see, unless they are of these kinds. */
        repeats = repeats && stack_top_has_role(&thread->stack, FUNCTION_POLLING_CALL);
    } else if (!loop->makes_calls && !loop->reads_clock) {
        repeats = repeats && (thread->vectors == VECTORS_SAME ||
                              (thread->vectors == VECTORS_UNKNOWN && loop->yields));
    }
    node->waits_for_gpu = repeats && !node->is_helper &&
                          (activity_get_blocking_call(thread) || thread_runtime_entry(thread));
    return repeats ? CONDITION_SPINNING : mark_working(node, find_loop_progress(node));
}

static bool woke_only_for_signals(const Thread *thread)
{
    uint32_t signals = thread_signals(&thread->first, &thread->last);
    uint32_t returns = activity_calls(thread, thread->last.call.kind);
    return signals > 0 && returns <= signals + 1;
}

/* Some runtimes poll with naps so short that the thread is neither idle nor busy. A busy one may
 * be running a kernel itself, unless none can run. */
static bool polls_in_one_gpu_call(const Snapshot *snapshot, const Thread *thread)
{
    const AgentThread *call = activity_get_blocking_call(thread);
    if (!call || call->flags & CALL_HAS_TIMEOUT || thread->wait.peers || thread->wait.owner ||
        !thread_runtime_entry(thread) ||
        agent_get_age(agent_get_newest_call(call)->time_ns, snapshot->clocks.monotonic) <
            thread->process->seconds)
        return false;
    return !activity_is_busy(thread) || (stall_find(thread).kind > STALL_RUNNING &&
                                         !stall_any_command_can_run(thread->process->agent_state));
}

/* Only a count of its system calls shows that the loop does nothing else. */
static bool naps_between_polls(const Snapshot *snapshot, const Thread *thread)
{
    return activity_is_polling_gpu(thread) && thread->process->counts_calls &&
           activity_calls(thread, CALL_SLEEP) > 0 &&
           activity_cpu_share(thread) < NAPPING_CPU_SHARE && !activity_is_listening(thread) &&
           agent_get_age(agent_get_newest_call(activity_get_blocking_call(thread))->time_ns,
                         snapshot->clocks.monotonic) >= thread->process->seconds;
}

static bool dozes(const Thread *thread)
{
    /* On a crowded machine, a thread that only wakes up can spend long waiting for a CPU. */
    bool naps_in_runtime = thread->wait.kind == WAIT_SLEEP && thread_runtime_entry(thread);
    return thread_is_asleep(&thread->last) &&
           activity_cpu_share(thread) < (naps_in_runtime ? NAPPING_CPU_SHARE : IDLE_CPU_SHARE);
}

static Condition condition_of(const Snapshot *snapshot, Node *node)
{
    const Thread *thread = node->thread;
    bool has_run = thread_has_run(&thread->first, &thread->last);
    bool timeout_is_short = thread->wait.timeout <= SHORT_TIMEOUT_SECONDS;
    if (thread_has_exited(&thread->last))
        return thread_has_exited(&thread->first) ? CONDITION_EXITED
                                                 : mark_working(node, PROGRESS_EXIT);
    if (thread->process->is_frozen || (thread_is_stopped(&thread->last) && !has_run))
        return CONDITION_STOPPED;
    if (thread->wait.kind == WAIT_GIL)
        return thread->wait.owner ? CONDITION_WAITING : mark_working(node, PROGRESS_GIL_HANDOFF);
    if (!has_run && thread_is_asleep(&thread->last)) {
        node->rearms = snapshot->is_screening && timeout_is_short;
        return condition_asleep(node);
    }

    if (activity_has_effects(thread))
        return mark_working(node, PROGRESS_SYSTEM_CALLS);
    if (polls_in_one_gpu_call(snapshot, thread) || naps_between_polls(snapshot, thread)) {
        node->waits_for_gpu = !node->is_helper;
        return CONDITION_WAITING;
    }
    if (!dozes(thread))
        return activity_is_busy(thread) ? condition_busy(snapshot, node)
                                        : mark_working(node, PROGRESS_INTERMITTENT);
    if (thread->has_moved || wait_get_futex(&thread->wait)->owner_changed ||
        !thread->process->counts_calls)
        return mark_working(node, PROGRESS_WAKE_UPS);
    if (woke_only_for_signals(thread))
        return condition_asleep(node);
    /* An ioctl that times out fails; one that succeeds may have got something done. */
    uint32_t failures = thread->last.activity.ioctl.errors - thread->first.activity.ioctl.errors;
    node->rearms =
        timeout_is_short &&
        activity_ioctls(thread) <= failures + (thread->wait.kind == WAIT_DEVICE && failures > 0);
    return node->rearms ? condition_asleep(node) : mark_working(node, PROGRESS_WAKE_UPS);
}

static bool work_keeps_finishing(const Node *node)
{
    const Process *process = node->thread->process;
    if (node->stall.kind == STALL_RUNNING)
        return node->stall.running_seconds < process->seconds;
    return process->agent_state && process->agent_state->completions != process->first_completions;
}

static Progress find_hidden_progress(const Graph *graph, const Node *node, MemoryProgress memory)
{
    const Process *process = node->thread->process;
    if (node->waits_for_gpu && stall_is_hopeless(&node->stall) &&
        !activity_is_polling_gpu(node->thread))
        return PROGRESS_NONE;
    if (node->waits_for_gpu && work_keeps_finishing(node))
        return PROGRESS_GPU_COMPLETIONS;
    if (!node->rearms && node->condition != CONDITION_SPINNING)
        return PROGRESS_NONE;
    if (node->rearms && progress_between_waits(graph->snapshot, node->thread))
        return PROGRESS_WAIT_COUNTER;
    if (process->threads_changed)
        return PROGRESS_THREAD_CHURN;
    if (node->condition == CONDITION_SPINNING && process->memory.copy_count < MIN_MEMORY_COPIES &&
        !graph->snapshot->is_screening)
        return PROGRESS_UNOBSERVED;
    bool advances =
        node->condition == CONDITION_SPINNING ? memory.by_spinner : memory.by_any_thread;
    return advances ? PROGRESS_MEMORY : PROGRESS_NONE;
}

void conditions_assess(Graph *graph, const Process *process)
{
    unsigned own_threads = 0;
    double now = graph->snapshot->clocks.monotonic;
    const Stall callbacks =
        process->agent_state
            ? stall_measure(stall_of_callbacks(process->agent_state), process->agent_state, now)
            : (Stall){};
    FOR_EACH(Thread, thread, process->threads) {
        Node *node = graph_node(graph, thread);
        node->thread = thread;
        node->messages = messages_of(thread);
        bool is_runtimes = thread_is_runtime_helper(thread);
        node->callback = is_runtimes ? callbacks_find(thread) : nullptr;
        node->is_helper = is_runtimes && !node->callback;
        node->condition = condition_of(graph->snapshot, node);
        node->stall =
            node->waits_for_gpu ? stall_measure(stall_find(thread), process->agent_state, now)
            : node->condition == CONDITION_WAITING && !thread->wait.owner && !thread->wait.peers
                ? callbacks
                : (Stall){};
        own_threads += !node->is_helper && node->condition != CONDITION_EXITED;
    }

    MemoryProgress memory = progress_in_memory(graph, process);
    FOR_EACH(Thread, thread, process->threads) {
        Node *node = graph_node(graph, thread);
        Progress progress = find_hidden_progress(graph, node, memory);
        if (progress != PROGRESS_NONE)
            *node = (Node){thread,
                           CONDITION_WORKING,
                           progress,
                           node->messages,
                           .is_helper = node->is_helper,
                           .callback = node->callback};
        /* With nobody to signal it, a timed wait is just a way to sleep. */
        else if (node->rearms && own_threads == 1 && !node->waits_for_gpu && !thread->wait.peers &&
                 node->condition == CONDITION_WAITING)
            node->condition = CONDITION_TIMED;
    }
}
