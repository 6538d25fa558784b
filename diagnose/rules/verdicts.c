#include "diagnose/rules/verdicts.h"

#include "diagnose/graph.h"
#include "diagnose/holds.h"
#include "diagnose/outlook.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"

Verdict *verdict_new(const Process *process, VerdictKind kind, Cause cause)
{
    Verdict *verdict = g_new(Verdict, 1);
    *verdict = (Verdict){
        .process = process,
        .kind = kind,
        .cause = cause,
        .timeout_class = TIMEOUT_CLASS_STALL,
        .chain = g_ptr_array_new(),
        .culprits = g_ptr_array_new(),
        .filed_under = process,
    };
    return verdict;
}

Verdict *verdict_new_with_culprit(const Graph *graph, const Node *node, VerdictKind kind,
                                  Cause cause)
{
    const Process *process = node->thread->process;
    Verdict *verdict = verdict_new(process, kind, cause);
    if (graph_follow_owners(graph, graph_get_main_node(graph, process), nullptr) == node)
        graph_follow_owners(graph, graph_get_main_node(graph, process), verdict->chain);
    nodes_add_once(verdict->chain, node);
    nodes_add_once(verdict->culprits, node);
    return verdict;
}

Verdict *verdict_unless_relieved(const Graph *graph, Verdict *verdict, const Node *node)
{
    g_autoptr(Verdict) owned = verdict;
    const Process *process = verdict->process;
    if (!graph_find_working(graph, process) && !graph_find(graph, process, CONDITION_LISTENING))
        return g_steal_pointer(&owned);
    bool blocks_window = node_blocks_window(graph, node);
    g_auto(Outlook) outlook =
        outlook_find(graph, node, blocks_window ? URGENCY_EVENT_LOOP : URGENCY_DEMAND);
    bool has_stepper = outlook.kind != OUTLOOK_STUCK;
    FOR_EACH(Node, other, outlook.background)
        has_stepper = has_stepper || other->progress == PROGRESS_WAIT_COUNTER ||
                      other->progress == PROGRESS_MEMORY ||
                      activity_cpu_share(other->thread) >= MAX_TICK_CPU_SHARE;
    bool is_weak = node->waits_for_gpu || (has_stepper && !blocks_window);
    /* A dump has no later capture to show that the other threads' steps lead nowhere. */
    if (outlook.kind > OUTLOOK_HOUSEKEEPING ||
        (is_weak && !node->waits_for_gpu && snapshot_is_dump(graph->snapshot) &&
         outlook.kind != OUTLOOK_STUCK))
        return nullptr;
    verdict->background = g_steal_pointer(&outlook.background);
    verdict->blocks_window = blocks_window;
    if (is_weak)
        verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    return g_steal_pointer(&owned);
}

Verdict *verdict_mark_proven(Verdict *deadlock)
{
    deadlock->is_proven = true;
    deadlock->timeout_class = TIMEOUT_CLASS_DEADLOCK;
    return deadlock;
}

void verdict_add_spinners(const Graph *graph, Verdict *verdict, bool helpers)
{
    FOR_EACH(Thread, thread, verdict->process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->condition == CONDITION_SPINNING && node->is_helper == helpers)
            nodes_add_once(verdict->culprits, node);
    }
}
