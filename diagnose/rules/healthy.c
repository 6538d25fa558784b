/* Verdicts that are no hang. */
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"

/* NULL without a `witness`. */
static Verdict *clear_process(const RuleInput *input, Cause cause, const Node *witness)
{
    if (!witness)
        return nullptr;
    Verdict *verdict = verdict_new(input->process, VERDICT_NONE, cause);
    verdict->witness = witness;
    verdict->is_working = input->working_node != nullptr;
    return verdict;
}

Verdict *match_stopped(const RuleInput *input)
{
    return verdict_new(input->process, VERDICT_STOPPED, CAUSE_STOPPED);
}

Verdict *match_polls_path(const RuleInput *input)
{
    FOR_EACH(Thread, thread, input->process->threads)
        if (activity_polled_path(thread))
            return clear_process(input, CAUSE_POLLS_PATH, graph_node(input->graph, thread));
    return nullptr;
}

Verdict *match_working(const RuleInput *input)
{
    return clear_process(input, CAUSE_WORKING, input->working_node);
}

Verdict *match_awaits_ranks(const RuleInput *input)
{
    const Node *node = input->listening_node;
    return node && node->messages == MESSAGES_AWAITED
               ? clear_process(input, CAUSE_AWAITS_RANKS, node)
               : nullptr;
}

Verdict *match_polls_input(const RuleInput *input)
{
    return clear_process(input, CAUSE_POLLS_INPUT, input->listening_node);
}

Verdict *match_idle(const RuleInput *input)
{
    return clear_process(input, CAUSE_IDLE, input->main_node);
}
