/* Deadlocks that the wait graph proves. */
#include "diagnose/cycles.h"
#include "diagnose/restraint.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "lib/base/each.h"

static bool is_older(const Process *process, const Process *other)
{
    return process->stat.start_ticks != other->stat.start_ticks
               ? process->stat.start_ticks < other->stat.start_ticks
               : process->pid < other->pid;
}

Verdict *find_cycle(const Graph *graph, const Process *process)
{
    g_autoptr(GPtrArray) cycle = graph_find_cycle(graph, process);
    if (!cycle)
        return nullptr;
    Verdict *verdict = verdict_new(process, VERDICT_DEADLOCK, CAUSE_CYCLE);
    FOR_EACH(Node, node, cycle) {
        g_ptr_array_add(verdict->chain, node);
        g_ptr_array_add(verdict->culprits, node);
        verdict->grabbed = verdict->grabbed ?: node->grabbed;
        if (is_older(node->thread->process, verdict->filed_under))
            verdict->filed_under = node->thread->process;
    }
    return restraint_get_release_seconds(graph, verdict) > 0 ? verdict
                                                             : verdict_mark_proven(verdict);
}

Verdict *match_wait_cycle(const RuleInput *input)
{
    return find_cycle(input->graph, input->process);
}

/* Ids rise, so an owner below the process's own is older than the process. */
static bool is_owner_lost_at_fork(const Thread *waiter)
{
    const Process *process = waiter->process;
    return process->stat.forked_without_exec && !wait_get_futex(&waiter->wait)->is_shared &&
           waiter->wait.owner < process_main_thread(process)->inner_tid;
}

Verdict *match_lock_owner_gone(const RuleInput *input)
{
    FOR_EACH(Thread, thread, input->process->threads) {
        const Node *node = graph_node(input->graph, thread);
        if (!node->owner_is_gone || node->rearms)
            continue;
        Verdict *verdict =
            verdict_new_with_culprit(input->graph, node, VERDICT_DEADLOCK, CAUSE_OWNER_GONE);
        verdict->is_owner_lost_at_fork = is_owner_lost_at_fork(thread);
        return verdict_mark_proven(verdict);
    }
    return nullptr;
}
