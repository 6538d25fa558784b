/* A thread that is stuck beside a main thread that carries on. */
#include "diagnose/graph.h"
#include "diagnose/history.h"
#include "diagnose/rules/critical.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/stacks.h"

/* A software driver's threads wake it as a display server does. */
static bool draws_frames(const Graph *graph, const Thread *thread)
{
    const Process *process = thread->process;
    unsigned count = 0;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers) {
        const Thread *sibling =
            waker->pid == process->pid ? process_find_thread(process, waker->tid) : nullptr;
        if ((waker->pid && waker->pid == process->display_pid) ||
            (sibling && graph_node(graph, sibling)->is_helper))
            count += waker->count;
    }
    return count >= MIN_CYCLE_COUNT;
}

/* A compositor's render thread is paced by a timer or by the thread that serves. */
static bool is_render_thread(const Graph *graph, const Thread *thread)
{
    return draws_frames(graph, thread) ||
           (graph_must_serve(thread->process) && history_find_frame_cycle(thread));
}

/* A helper that polls for work has spun since it started, and desktop programs have none. */
static Verdict *blame_spinning_worker(const RuleInput *input, const Node *node)
{
    const Thread *thread = node->thread;
    bool has_slept = history_count_wake_ups(thread) >= MIN_REQUEST_COUNT;
    if (node->loop.reads_clock || thread_is_in_thread_pool(thread) || thread->polls_other_process ||
        !(has_slept || thread->process->display_pid || graph_must_serve(thread->process)))
        return nullptr;
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_SPECIFIC);
    if (outlook.kind != OUTLOOK_STUCK)
        return nullptr;
    blame_critical_alone(&outlook, OBSTACLE_SPIN);
    bool is_weak = !draws_frames(input->graph, thread) && !graph_must_serve(thread->process);
    return blame_outlook(input, &outlook, CAUSE_STUCK_WORKER, is_weak);
}

static Verdict *blame_blocked_worker(const RuleInput *input, const Node *node)
{
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_DEMAND);
    return outlook.kind <= OUTLOOK_HOUSEKEEPING && outlook.obstacle >= OBSTACLE_BLOCKED &&
                   outlook.obstacle != OBSTACLE_STOPPED && outlook.is_critical_blocked
               ? blame_outlook(input, &outlook, CAUSE_STUCK_WORKER,
                               !is_render_thread(input->graph, node->thread))
               : nullptr;
}

Verdict *match_worker_stuck(const RuleInput *input)
{
    unsigned judged_count = 0;
    Verdict *verdict = nullptr;
    FOR_EACH(Thread, thread, input->process->threads) {
        const Node *node = graph_node(input->graph, thread);
        HoldKind hold = node == input->main_node ? HOLD_NONE : get_hold_kind(input, node);
        bool demands = hold == HOLD_BLOCKED && thread_get_wait_purpose(thread) >= PURPOSE_RESULT &&
                       thread->wait.kind != WAIT_GIL;
        bool has_cycle = hold == HOLD_BLOCKED && draws_frames(input->graph, thread);
        if (hold != HOLD_SPINNING && !demands && !has_cycle)
            continue;
        if (hold == HOLD_SPINNING)
            verdict = blame_spinning_worker(input, node);
        if (has_cycle)
            verdict = blame_stopped_cycle(input, node);
        if (demands && !verdict)
            verdict = blame_blocked_worker(input, node);
        if (verdict || ++judged_count == MAX_JUDGED_WORKERS)
            break;
    }
    return verdict;
}
