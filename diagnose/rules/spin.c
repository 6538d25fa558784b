/* Threads that loop without progress. */
#include "diagnose/graph.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/stacks.h"

static bool will_act(const Node *node)
{
    if (node->condition == CONDITION_TIMED)
        return !node->rearms && node->thread->wait.timeout <= MAX_RELIEF_SECONDS;
    return node->condition == CONDITION_WAKEABLE || (node->peers && node->is_live);
}

/* A helper may spin for life beside a main thread that is waiting for work. */
static bool spin_is_excused(const Graph *graph, const Process *process)
{
    const Node *first = graph_follow_owners(graph, graph_get_main_node(graph, process), nullptr);
    bool relies_on_others = (first->condition == CONDITION_WAITING && !first->peers) ||
                            stack_top_has_role(&first->thread->stack, FUNCTION_SPIN_LOCK);
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if ((node == first || (relies_on_others && !node->is_helper)) && will_act(node))
            return true;
    }
    return false;
}

Verdict *match_spin(const RuleInput *input)
{
    const Node *spinner = graph_find(input->graph, input->process, CONDITION_SPINNING);
    /* A worker that spins beside a working main thread has a rule of its own. */
    if (!spinner || spin_is_excused(input->graph, input->process) ||
        ((input->working_node || input->listening_node) && spinner != input->main_blocker))
        return nullptr;
    Verdict *verdict = verdict_new_with_culprit(input->graph, spinner, VERDICT_SPIN, CAUSE_SPIN);
    verdict_add_spinners(input->graph, verdict, false);
    return verdict_unless_relieved(input->graph, verdict, spinner);
}
