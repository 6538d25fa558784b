#include "diagnose/restraint.h"

#include <math.h>

#include "diagnose/graph.h"
#include "diagnose/stalls.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

/* A vendor's runtime stands for hardware even where its device nodes cannot be recognised. */
bool uses_gpu_hardware(const Thread *thread)
{
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames) {
        const GpuRuntime *runtime =
            frame->location->in_gpu_runtime ? gpu_runtime_find(frame->location->module) : nullptr;
        if (runtime && runtime->role == RUNTIME_DRIVER && !g_str_equal(runtime->api, "OpenGL"))
            return true;
    }
    return thread->process->traits->devices->len > 0 || thread->wait.kind == WAIT_DEVICE;
}

bool gpu_may_be_slow(const Node *node)
{
    const Process *process = node->thread->process;
    bool has_nothing_to_run =
        process->device_state == DEVICE_IDLE ||
        (stall_is_hopeless(&node->stall) && !stall_any_command_can_run(process->agent_state));
    return !has_nothing_to_run && uses_gpu_hardware(node->thread);
}

/* A timer that kept firing during the capture, and changed nothing, is a tick and not a deadline.
 */
static bool has_pending_timer(const Process *process)
{
    uint64_t pending = process->timer_signals;
    FOR_EACH(Thread, thread, process->threads)
        for (int i = 0; i < SIGNAL_COUNT; i++)
            if (thread->last.activity.signals[i] - thread->first.activity.signals[i] > 1)
                pending &= ~(1ULL << i);
    return pending != 0;
}

/* The latest deadline within `limit` that one of the program's threads sleeps toward; else 0. */
static double find_latest_deadline(const Graph *graph, const Process *process, double limit)
{
    double latest = 0;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        double timeout = thread->wait.timeout;
        if (!node->is_helper && node->is_live && thread_is_asleep(&thread->last) &&
            timeout > SHORT_TIMEOUT_SECONDS && timeout <= limit)
            latest = MAX(latest, timeout);
    }
    return latest;
}

double restraint_get_release_seconds(const Graph *graph, const Verdict *verdict)
{
    if (verdict->cause != CAUSE_CYCLE || verdict->culprits->len != 1)
        return 0;
    const Thread *thread = ((const Node *)verdict->culprits->pdata[0])->thread;
    if (thread->wait.kind != WAIT_MUTEX || stack_signal_frame(&thread->stack))
        return 0;
    FOR_EACH_VALUE(pid_t, pid, thread->wait.peers) {
        const Process *sharer = snapshot_find(graph->snapshot, *pid);
        if (sharer && graph_process_is_live(graph, sharer))
            return INFINITY;
    }
    return has_pending_timer(thread->process)
               ? INFINITY
               : find_latest_deadline(graph, thread->process, MAX_RELEASE_SECONDS);
}

/* Nothing shows how long it means to wait. */
static bool spin_may_await_time(const Verdict *spin)
{
    FOR_EACH(Node, node, spin->culprits)
        if (node->loop.reads_clock)
            return true;
    return spin->process->timer_signals != 0;
}

static bool spin_may_end(const Graph *graph, const Verdict *spin)
{
    FOR_EACH(Node, node, spin->culprits)
        if (node->thread->polls_other_process)
            return true;
    return spin_may_await_time(spin) ||
           find_latest_deadline(graph, spin->process, MAX_SIBLING_DEADLINE_SECONDS) > 0;
}

double restraint_get_grace_seconds(const Graph *graph, const Verdict *verdict)
{
    const Verdict *root = verdict_get_root(verdict);
    if (verdict->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER ||
        root->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER)
        return 0;
    if (root->cause == CAUSE_SPIN)
        return spin_may_end(graph, root) ? INFINITY
               : root->blocks_window     ? UNRESPONSIVE_SECONDS
                                         : 0;
    if (root->cause == CAUSE_STOPPED_CYCLE || root->cause == CAUSE_WAKE_CYCLE)
        return MAX(UNRESPONSIVE_SECONDS, CYCLE_PAUSE_FACTOR * root->waker->longest_gap_seconds);
    if (root->witness && verdict_is_hang(root->kind))
        return UNRESPONSIVE_SECONDS;
    if (root->cause == CAUSE_NO_WAKER)
        return root->process->timer_signals ? INFINITY : 0;
    double release_seconds = restraint_get_release_seconds(graph, root);
    /* A thread's wait is seen about a second after it began. */
    return release_seconds > 0 ? release_seconds + 2 * SHORT_TIMEOUT_SECONDS : 0;
}

static bool is_held_for_good(const Node *node)
{
    if (node->is_helper || node->condition == CONDITION_EXITED)
        return true;
    if (node->waits_for_gpu && !stall_is_hopeless(&node->stall))
        return false;
    return node->condition == CONDITION_PAUSED ||
           (node->condition == CONDITION_WAITING && !node->is_live &&
            isinf(node->thread->wait.timeout));
}

/* Of every process on the chain, since one that spins or is stopped could yet end the others'
 * waits. */
static bool is_everything_held(const Graph *graph)
{
    FOR_EACH(Process, process, graph->snapshot->processes) {
        if (has_pending_timer(process))
            return false;
        FOR_EACH(Thread, thread, process->threads)
            if (!is_held_for_good(graph_node(graph, thread)))
                return false;
    }
    return true;
}

static bool is_paused_on_purpose(const Process *process)
{
    return process->is_frozen || process_main_thread(process)->last.state == 't';
}

static bool may_end_by_itself(const Graph *graph, const Verdict *root)
{
    FOR_EACH(Process, process, graph->snapshot->processes) {
        if (is_paused_on_purpose(process))
            return true;
        FOR_EACH(Thread, thread, process->threads)
            if (graph_node(graph, thread)->waits_for_gpu && !graph->snapshot->fault &&
                gpu_may_be_slow(graph_node(graph, thread)))
                return true;
    }
    if (root->cause == CAUSE_GPU && !graph->snapshot->fault &&
        gpu_may_be_slow(root->culprits->pdata[0]))
        return true;
    /* A thread that was not counted may be a worker that sleeps between its steps. */
    if (root->background && root->background->len > 0)
        return true;
    /* History shows only who has woken these threads so far. */
    if (root->cause == CAUSE_WAKE_CYCLE || root->cause == CAUSE_FAILED_CHILD)
        return true;
    /* The evidence is too weak to rule out that data arrives, or that a loop gives up. */
    if (root->witness && root->timeout_class == TIMEOUT_CLASS_LONG_WAIT)
        return true;
    if (!verdict_is_hang(root->kind) || root->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER ||
        root->is_proven)
        return false;
    return root->cause == CAUSE_SPIN ? spin_may_await_time(root) : has_pending_timer(root->process);
}

static bool has_link_that_may_end(const Verdict *verdict)
{
    for (; verdict; verdict = verdict->behind)
        if (verdict->may_end_by_itself)
            return true;
    return false;
}

Standstill restraint_get_standstill(const Graph *graph, const Verdict *verdict)
{
    const Verdict *root = verdict_get_root(verdict);
    const Node *main_thread = graph_get_main_node(graph, verdict->process);
    bool is_server_held = root == verdict && graph_must_serve(verdict->process) &&
                          !activity_is_serving(main_thread->thread) && !main_thread->is_live;
    if (root->is_proven && (is_server_held || is_everything_held(graph)))
        return STANDSTILL_PROVEN;
    if (has_link_that_may_end(verdict) || may_end_by_itself(graph, root))
        return STANDSTILL_EXCUSED;
    bool holds_main_thread = !main_thread->is_live || verdict->cause == CAUSE_GRAB ||
                             g_ptr_array_find(verdict->chain, main_thread, nullptr);
    return verdict_is_hang(verdict->kind) && holds_main_thread ? STANDSTILL_LIKELY
                                                               : STANDSTILL_NONE;
}
