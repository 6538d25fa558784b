#include "diagnose/rules/critical.h"

#include <math.h>

#include "diagnose/graph.h"
#include "diagnose/rules/verdicts.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/stacks.h"

HoldKind get_hold_kind(const RuleInput *input, const Node *node)
{
    Hold hold = node_get_hold(node);
    double watched_seconds = snapshot_get_watched_seconds(input->graph->snapshot, input->process);
    /* Peers are judged by the search itself, which keeps the time linear. */
    return input->is_first_process && !node->waits_for_gpu && !node->is_helper &&
                   (hold.seconds ?: watched_seconds) >= MIN_CRITICAL_WAIT_SECONDS
               ? hold.kind
               : HOLD_NONE;
}

bool is_waiting(const RuleInput *input, const Node *node)
{
    HoldKind kind = get_hold_kind(input, node);
    return kind == HOLD_BLOCKED || (kind == HOLD_RETRYING && !node_get_hold(node).has_effects);
}

static VerdictKind get_kind(const Outlook *outlook, Cause cause)
{
    switch (outlook->obstacle) {
    case OBSTACLE_BLOCKED:
        return VERDICT_DEADLOCK;
    case OBSTACLE_SPIN:
        return VERDICT_SPIN;
    case OBSTACLE_STOPPED:
        return VERDICT_BLOCKED;
    case OBSTACLE_NONE:
    case OBSTACLE_IDLE:
    case OBSTACLE_EXITED:
        break;
    }
    return cause == CAUSE_WAKE_CYCLE ? VERDICT_DEADLOCK : VERDICT_UNRESPONSIVE;
}

/* A peer that is hung in its own right makes one incident with those that wait for it. */
static Verdict *blame_hung_peer(const RuleInput *input, const Outlook *outlook)
{
    const Process *peer = outlook->culprit ? outlook->culprit->thread->process : input->process;
    if (peer == input->process || outlook->obstacle <= OBSTACLE_IDLE ||
        outlook->obstacle == OBSTACLE_EXITED)
        return nullptr;
    const Node *waiter = outlook->chain->pdata[0];
    FOR_EACH(Node, node, outlook->chain)
        waiter = node->thread->process == input->process ? node : waiter;
    Verdict *verdict = blame_peer(input, waiter, peer);
    FOR_EACH(Node, node, outlook->chain)
        if (verdict && node->thread->process == input->process)
            nodes_add_once(verdict->chain, node);
    return verdict;
}

Verdict *blame_outlook(const RuleInput *input, Outlook *outlook, Cause cause, bool is_weak)
{
    const Node *critical = outlook->chain->pdata[0];
    double quiet_seconds = isfinite(outlook->quiet_seconds) ? outlook->quiet_seconds : 0;
    Verdict *blocked = blame_hung_peer(input, outlook);
    if (blocked)
        return blocked;
    is_weak = is_weak || outlook->kind != OUTLOOK_STUCK;
    if (is_weak && snapshot_is_dump(input->graph->snapshot) &&
        (quiet_seconds ?: node_get_hold(critical).seconds) < MIN_QUIET_SECONDS)
        return nullptr;
    Verdict *verdict = verdict_new(input->process, get_kind(outlook, cause), cause);
    verdict->timeout_class = is_weak ? TIMEOUT_CLASS_LONG_WAIT : TIMEOUT_CLASS_STALL;
    verdict->quiet_seconds = quiet_seconds;
    verdict->obstacle = outlook->obstacle;
    verdict->witness = critical;
    verdict->coincident_waiter = outlook->coincident_waiter;
    verdict->waker = outlook->exited_waker;
    verdict->background = g_steal_pointer(&outlook->background);
    g_ptr_array_extend(verdict->chain, outlook->chain, nullptr, nullptr);
    if (outlook->coincident_waiter)
        nodes_add_once(verdict->chain, outlook->coincident_waiter);
    nodes_add_once(verdict->culprits, outlook->culprit ?: critical);
    if (verdict->kind == VERDICT_DEADLOCK)
        nodes_add_once(verdict->culprits, critical);
    if (verdict->kind == VERDICT_SPIN)
        verdict_add_spinners(input->graph, verdict, false);
    return verdict;
}

void blame_critical_alone(Outlook *outlook, Obstacle obstacle)
{
    outlook->obstacle = obstacle;
    outlook->culprit = outlook->chain->pdata[0];
    g_ptr_array_set_size(outlook->chain, 1);
}

Verdict *blame_stopped_cycle(const RuleInput *input, const Node *node)
{
    if (!is_waiting(input, node))
        return nullptr;
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_SPECIFIC);
    const Waker *cycle = outlook.cycle;
    /* The daemon waits this out; a dump cannot. */
    if (outlook.kind != OUTLOOK_STUCK || !cycle ||
        (snapshot_is_dump(input->graph->snapshot) &&
         cycle->age_seconds < CYCLE_PAUSE_FACTOR * cycle->longest_gap_seconds))
        return nullptr;
    /* Two threads that have gone idle together may be waiting for their next request. */
    bool is_idle = outlook.obstacle <= OBSTACLE_IDLE;
    /* An interpreter's waits are alike to the kernel, so the history may be of an earlier one. */
    bool may_be_new_wait = node->thread->stack.runtime_frames &&
                           node->thread->wait.kind == WAIT_CONDITION &&
                           thread_get_wait_purpose(node->thread) <= PURPOSE_ITEM;
    if (is_idle && (outlook.is_open ||
                    (may_be_new_wait && (outlook.has_listener || outlook.background->len > 0))))
        return nullptr;
    Verdict *verdict =
        blame_outlook(input, &outlook, is_idle ? CAUSE_WAKE_CYCLE : CAUSE_STOPPED_CYCLE, false);
    verdict->waker = verdict->waker ?: cycle;
    return verdict;
}
