/* Waits for GPU work. */
#include "diagnose/graph.h"
#include "diagnose/outlook.h"
#include "diagnose/restraint.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "diagnose/stalls.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"

static const Node *find_callback(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->callback)
            return node;
    }
    return nullptr;
}

static bool is_overdue(const Graph *graph, const Node *node)
{
    const Process *process = node->thread->process;
    return node->waits_for_gpu && !find_callback(graph, process) && node->stall.outrun_history;
}

/* As opposed to a sync object, which may have none yet. */
static bool waits_for_fence(const Thread *thread)
{
    return thread->wait.kind == WAIT_DEVICE && !thread->wait.device.has_timeout_argument;
}

/* Such a thread may be the one that was to end the wait. */
static Verdict *add_locked_out(const Graph *graph, Verdict *verdict, const Node *waiter)
{
    FOR_EACH(Thread, thread, verdict->process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->owner == waiter && wait_is_for_lock(&thread->wait)) {
            nodes_add_once(verdict->chain, node);
            verdict->locked_out = verdict->locked_out ?: node;
        }
    }
    return verdict;
}

/* A runtime may run nothing more until a callback returns. */
static void blame_callback(const Graph *graph, Verdict *verdict, const Node *waiter)
{
    const Node *callback = waiter->callback ? waiter : find_callback(graph, verdict->process);
    if (!callback || verdict->culprits->len > 1 || callback->condition == CONDITION_WORKING ||
        (stall_is_hopeless(&waiter->stall) && callback->waits_for_gpu))
        return;
    verdict->cause = CAUSE_CALLBACK;
    verdict->callback = callback;
    nodes_add_once(verdict->culprits, callback);
    if (graph_follow_owners(graph, callback, verdict->chain)->waits_for_gpu &&
        !uses_gpu_hardware(waiter->thread))
        verdict->kind = VERDICT_DEADLOCK;
}

Verdict *blame_gpu(const Graph *graph, const Node *node)
{
    const Process *process = node->thread->process;
    Verdict *verdict = verdict_new_with_culprit(graph, node, VERDICT_GPU_WAIT, CAUSE_GPU);
    /* Real hardware may only be slow, and a live thread may yet submit what is awaited. */
    bool may_be_slow = gpu_may_be_slow(node);
    bool may_be_submitted = graph_process_is_live(graph, process) && !waits_for_fence(node->thread);
    /* A loop that polls may be about to give up, or to end the wait itself. */
    may_be_submitted |= stall_is_hopeless(&node->stall) && activity_is_polling_gpu(node->thread);
    if ((may_be_slow || may_be_submitted) && !is_overdue(graph, node) && !graph->snapshot->fault)
        verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    if (process->traits->devices->len == 0)
        verdict_add_spinners(graph, verdict, true);
    blame_callback(graph, verdict, node);
    return add_locked_out(graph, verdict, node);
}

static bool runtime_spins(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->is_helper && node->condition == CONDITION_SPINNING)
            return process->traits->devices->len == 0;
    }
    return false;
}

Verdict *blame_no_waker(const Graph *graph, const Node *node)
{
    const Process *process = node->thread->process;
    if (stall_is_hopeless(&node->stall))
        return verdict_new_with_culprit(graph, node, VERDICT_DEADLOCK, CAUSE_STALLED_WORK);
    bool work_runs = node->stall.kind == STALL_RUNNING;
    if (wait_is_for_lock(&node->thread->wait) ||
        (!work_runs && process->device_state != DEVICE_BUSY && !runtime_spins(graph, process)))
        return verdict_new_with_culprit(graph, node, VERDICT_DEADLOCK, CAUSE_NO_WAKER);
    if (work_runs && node->stall.running_seconds < process->seconds)
        return nullptr;
    return blame_gpu(graph, node);
}

/* With no hardware that could be hung, the thread that was just given work may be the one to set
 * the awaited event. */
static bool awaits_delegate(const Graph *graph, const Node *waiter)
{
    if (gpu_may_be_slow(waiter) || waiter->stall.kind == STALL_RUNNING)
        return false;
    g_auto(Outlook) outlook = outlook_find(graph, waiter, URGENCY_DEMAND);
    return outlook.is_delegate_advancing;
}

Verdict *match_gpu_wait(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    const Node *first = input->main_blocker;
    /* Other threads' work will not signal a fence that the main thread waits for in the driver. */
    if (first->waits_for_gpu && input->main_node->thread->wait.kind == WAIT_DEVICE)
        return blame_gpu(graph, first);
    if (first->waits_for_gpu && awaits_delegate(graph, first))
        return nullptr;
    if (first->waits_for_gpu)
        return verdict_unless_relieved(graph, blame_gpu(graph, first), first);
    if (input->working_node || input->listening_node)
        return nullptr;
    bool is_live = graph_process_is_live(graph, process);
    FOR_EACH(Thread, thread, process->threads)
        if (graph_node(graph, thread)->waits_for_gpu && (!is_live || waits_for_fence(thread)))
            return blame_gpu(graph, graph_node(graph, thread));
    return nullptr;
}

bool runtime_is_computing(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->is_helper && node->condition == CONDITION_WORKING && activity_is_busy(thread))
            return true;
    }
    return false;
}

/* This counts whatever the program's other threads do, unless a software driver is computing. */
Verdict *match_gpu_work_overdue(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    const Node *waiter = nullptr;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        waiter = waiter ?: is_overdue(graph, node) ? node : nullptr;
    }
    return waiter && !runtime_is_computing(graph, process) ? blame_gpu(graph, waiter) : nullptr;
}

static bool waits_in_vain(const Node *node)
{
    return node->waits_for_gpu && stall_is_hopeless(&node->stall) &&
           !(activity_get_blocking_call(node->thread)->flags & CALL_HAS_TIMEOUT);
}

static bool could_yet_submit(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        bool rests = node->condition == CONDITION_WAITING && !node->rearms &&
                     !node->waits_for_gpu && !node->peers;
        if (!node->is_helper && node->condition != CONDITION_EXITED && !rests &&
            !waits_in_vain(node))
            return true;
    }
    return graph_process_is_live(graph, process) || process->agent_state->unrecorded ||
           stall_any_command_can_run(process->agent_state);
}

Verdict *match_gpu_work_cannot_start(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (waits_in_vain(node) &&
            (node->stall.object->flags & FLAG_RELEASED || !could_yet_submit(graph, process)))
            return add_locked_out(graph,
                                  verdict_mark_proven(verdict_new_with_culprit(
                                      graph, node, VERDICT_DEADLOCK, CAUSE_STALLED_WORK)),
                                  node);
    }
    return nullptr;
}
