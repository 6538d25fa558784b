/* Reduces a diagnosis to what the daemon needs. */
#include <math.h>

#include "diagnose/diagnose.h"
#include "diagnose/graph.h"
#include "diagnose/history.h"
#include "diagnose/holds.h"
#include "diagnose/restraint.h"
#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/base/pids.h"
#include "lib/model/activity.h"
#include "lib/model/libraries.h"

/* Where a spinner happens to be caught differs between captures, so only sleepers add theirs. */
static uint64_t hash_location(const Node *node)
{
    uint64_t hash = g_str_hash(node->thread->process->stat.name);
    if (!thread_is_asleep(&node->thread->last))
        return hash;
    FOR_EACH_VALUE(Frame, frame, node->thread->stack.frames)
        hash = hash_mix(hash, frame->location->offset);
    return hash;
}

static uint64_t hash_state(const Node *node)
{
    const Thread *thread = node->thread;
    if (node->stall.work)
        return node->stall.work->self;
    /* A wait that ended and began again in the same location is a new one. */
    bool is_undisturbed = node->condition == CONDITION_IN_KERNEL ||
                          (node->condition == CONDITION_WAITING && isinf(thread->wait.timeout) &&
                           thread->wait.kind != WAIT_GIL);
    /* A loop is the same one until its thread is woken from some other wait. */
    if (node->condition == CONDITION_SPINNING && thread->history.wakers &&
        !thread->process->connections)
        return hash_mix((uint64_t)thread->tid, history_count_wake_ups(thread));
    if (!is_undisturbed || thread->process->connections ||
        thread_signals(&thread->first, &thread->last))
        return 0;
    return hash_mix(thread_wait_key(&thread->last), thread->last.timeslices);
}

/* The daemon sees sleeping threads wake. It cannot see what a running one is doing. */
static bool may_change_unseen(const Graph *graph)
{
    for (unsigned i = 0; i < graph->snapshot->thread_count; i++) {
        const Node *node = &graph->nodes[i];
        if (activity_is_busy(node->thread) ||
            (!node->is_helper && node->condition == CONDITION_WORKING))
            return true;
    }
    /* A search for the sharers of a futex may finish in time at the next try. */
    for (unsigned i = 0; i < graph->snapshot->thread_count; i++)
        if (pids_contain(graph->nodes[i].thread->wait.peers, 0))
            return true;
    /* Only time shows a sleeping thread to be housekeeping. */
    const Process *first = graph->snapshot->processes->pdata[0];
    const Node *main_node = graph_get_main_node(graph, first);
    HoldKind hold = node_get_hold(main_node).kind;
    if (hold == HOLD_RETRYING ||
        (hold == HOLD_BLOCKED && main_node->thread->wait.kind != WAIT_POLL))
        for (unsigned i = 0; i < graph->snapshot->thread_count; i++)
            if (graph->nodes[i].condition == CONDITION_TIMED && !graph->nodes[i].is_helper)
                return true;
    /* Nor does it see a muted client's request arrive. */
    FOR_EACH(Process, process, graph->snapshot->processes)
        FOR_EACH_VALUE(Connection, connection, process->connections)
            if (connection->is_muted)
                return true;
    return false;
}

DiagnosisSummary diagnosis_summarize(const Diagnosis *diagnosis)
{
    const Graph *graph = &diagnosis->graph;
    const Verdict *verdict = diagnosis->verdict;
    const Verdict *root = verdict_get_root(verdict);
    DiagnosisSummary summary = {
        .kind = verdict->kind,
        .timeout_class = verdict->timeout_class,
        .grace_seconds = restraint_get_grace_seconds(graph, verdict),
        .quiet_seconds = verdict->quiet_seconds ?: root->quiet_seconds,
        .standstill = restraint_get_standstill(graph, verdict),
        .is_proven = verdict->is_proven,
        .may_change_unseen = may_change_unseen(graph),
        .filed_under = verdict->filed_under->pid,
        .fork_parent =
            verdict->filed_under->stat.forked_without_exec ? verdict->filed_under->stat.parent : 0,
        .ends_at_hang = root != verdict && verdict_is_hang(root->kind) && root->cause != CAUSE_GRAB,
        .serves_on_side_thread = graph_serves_on_side_thread(verdict->process),
    };
    if (verdict->culprits->len > 0) {
        const Node *culprit = verdict->culprits->pdata[0];
        summary.location_hash = hash_mix(hash_location(culprit), verdict->kind);
        summary.state = hash_state(root->witness ?: culprit);
        const Thread *thread = culprit->thread;
        const char *driver = wait_get_device(&thread->wait)->driver;
        if (root->kind == VERDICT_KERNEL_WAIT &&
            (thread->wait.kind == WAIT_DEVICE ||
             kernel_stack_is_in_gpu_driver(thread->kernel_frames)))
            summary.wedge = driver ? g_str_hash(driver) : WEDGE_IN_ANY_DRIVER;
    }
    FOR_EACH(Process, process, graph->snapshot->processes)
        if (process != graph->snapshot->processes->pdata[0] && !process->stat.is_kernel_thread &&
            summary.other_count < SUMMARY_MAX_OTHERS)
            summary.others[summary.other_count++] = process->pid;
    return summary;
}
