/* Waits inside the kernel and its GPU drivers. */
#include "diagnose/graph.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "lib/base/each.h"
#include "lib/model/libraries.h"

static bool is_in_gpu_driver(const Thread *thread)
{
    return kernel_stack_is_in_gpu_driver(thread->kernel_frames) || thread->wait.kind == WAIT_DEVICE;
}

Verdict *match_kernel_wait(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    const Node *stuck = nullptr;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (node->condition == CONDITION_IN_KERNEL && (!stuck || is_in_gpu_driver(thread)))
            stuck = node;
    }
    if (!stuck)
        return nullptr;
    Verdict *verdict = verdict_new_with_culprit(graph, stuck, VERDICT_KERNEL_WAIT, CAUSE_KERNEL);
    verdict->timeout_class =
        is_in_gpu_driver(stuck->thread) ? TIMEOUT_CLASS_STALL : TIMEOUT_CLASS_LONG_WAIT;
    return verdict;
}

Verdict *match_gpu_driver_wait(const RuleInput *input)
{
    g_autoptr(Verdict) verdict = match_kernel_wait(input);
    return verdict && verdict->timeout_class == TIMEOUT_CLASS_STALL ? g_steal_pointer(&verdict)
                                                                    : nullptr;
}

Verdict *match_driver_thread_stuck(const RuleInput *input)
{
    const Snapshot *snapshot = input->graph->snapshot;
    if (!input->is_first_process || !snapshot->blames_driver_threads)
        return nullptr;
    Verdict *verdict = nullptr;
    FOR_EACH(Process, other, snapshot->processes) {
        const Node *node = graph_get_main_node(input->graph, other);
        if (!other->stat.is_kernel_thread || node->condition != CONDITION_IN_KERNEL)
            continue;
        verdict = verdict ?: verdict_new(input->process, VERDICT_KERNEL_WAIT, CAUSE_DRIVER_THREAD);
        nodes_add_once(verdict->culprits, node);
    }
    return verdict;
}

Verdict *match_driver_fault(const RuleInput *input)
{
    const Snapshot *snapshot = input->graph->snapshot;
    if (!input->is_first_process || !snapshot->fault_names_it || !snapshot->fault)
        return nullptr;
    Verdict *verdict = verdict_new(input->process, VERDICT_GPU_WAIT, CAUSE_FAULT);
    nodes_add_once(verdict->culprits, input->main_node);
    return verdict;
}
