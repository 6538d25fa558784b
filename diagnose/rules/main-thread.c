/* A main thread that is held up while other threads of its process keep moving. */

#include <math.h>
#include <sys/wait.h>

#include "diagnose/background.h"
#include "diagnose/graph.h"
#include "diagnose/history.h"
#include "diagnose/rules/critical.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/stacks.h"

/* A notebook's cell may wait for as long as it likes, and a server may park its loop. So only a
 * wait for a result counts, with nothing at all to deliver it. */
static Verdict *blame_windowless_handler(const RuleInput *input)
{
    const Node *node = input->main_node;
    if (!is_waiting(input, node) || !thread_is_in_dispatch(node->thread) ||
        thread_get_wait_purpose(node->thread) != PURPOSE_RESULT)
        return nullptr;
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_DEMAND);
    return outlook.kind == OUTLOOK_STUCK && outlook.obstacle <= OBSTACLE_IDLE
               ? blame_outlook(input, &outlook, CAUSE_EVENT_LOOP, true)
               : nullptr;
}

Verdict *match_event_loop_blocked(const RuleInput *input)
{
    const Node *node = input->main_node;
    HoldKind hold = get_hold_kind(input, node);
    if (hold == HOLD_NONE || hold == HOLD_SPINNING)
        return nullptr;
    if (!node_blocks_window(input->graph, node))
        return blame_windowless_handler(input);
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_EVENT_LOOP);
    /* A loop may have a deadline of its own. */
    bool may_give_up = hold != HOLD_BLOCKED && outlook.obstacle <= OBSTACLE_IDLE;
    /* A handler has no excuse for awaiting data without end, but a simulator's frame loop may be
     * awaiting its next client. */
    bool must_not_block =
        (thread_is_in_dispatch(node->thread) || node->thread->wait.kind == WAIT_OTHER ||
         thread_awaits_one_event(node->thread) ||
         thread_get_wait_purpose(node->thread) >= PURPOSE_JOIN);
    return outlook.kind == OUTLOOK_STUCK || (outlook.kind != OUTLOOK_ADVANCING && must_not_block)
               ? blame_outlook(input, &outlook, CAUSE_EVENT_LOOP, may_give_up)
               : nullptr;
}

Verdict *match_lock_holder_stuck(const RuleInput *input)
{
    const Node *node = input->main_node;
    if (!is_waiting(input, node) || thread_get_wait_purpose(node->thread) < PURPOSE_DRAIN)
        return nullptr;
    g_auto(Outlook) outlook =
        outlook_find(input->graph, node, node->owner ? URGENCY_SPECIFIC : URGENCY_DEMAND);
    /* With no owner and no second lock, the holder may be any thread that sleeps between steps. */
    bool has_suspect = node->owner || outlook.obstacle > OBSTACLE_IDLE;
    if (outlook.kind > (has_suspect ? OUTLOOK_HOUSEKEEPING : OUTLOOK_STUCK))
        return nullptr;
    if (!has_suspect)
        blame_critical_alone(&outlook, OBSTACLE_BLOCKED);
    return blame_outlook(input, &outlook, CAUSE_HELD_LOCK,
                         !has_suspect && (outlook.background->len > 0 || outlook.has_listener));
}

Verdict *match_cycle_stopped(const RuleInput *input)
{
    return blame_stopped_cycle(input, input->main_node);
}

Verdict *match_awaited_thread_stuck(const RuleInput *input)
{
    const Node *node = input->main_node;
    HoldKind hold = get_hold_kind(input, node);
    if (hold != HOLD_BLOCKED && hold != HOLD_RETRYING)
        return nullptr;
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_DEMAND);
    /* Earlier results show that this is no wait for life. */
    bool is_repeated_request = thread_get_wait_purpose(node->thread) == PURPOSE_RESULT &&
                               history_get_endings(node->thread).count >= MIN_REQUEST_COUNT;
    if (is_repeated_request && outlook.kind <= OUTLOOK_HOUSEKEEPING &&
        outlook.obstacle == OBSTACLE_IDLE)
        return blame_outlook(input, &outlook, CAUSE_AWAITED_THREAD, true);
    if (outlook.kind > OUTLOOK_PEERS_IDLE || outlook.obstacle <= OBSTACLE_IDLE)
        return nullptr;
    const Thread *culprit = outlook.culprit->thread;
    bool is_in_peer = culprit->process != input->process;
    /* A server's listener may be what the wait is for, whatever its side threads do. */
    bool is_peer_held = is_in_peer && (culprit->tid == culprit->process->pid ||
                                       outlook.obstacle == OBSTACLE_STOPPED);
    if (!outlook.is_culprit_connected || (outlook.kind == OUTLOOK_PEERS_IDLE && !is_peer_held))
        return nullptr;
    /* A stuck thread that was only given work may not be the one to end an open wait. */
    bool is_weak = outlook.is_open && !is_in_peer;
    if (is_weak && (outlook.obstacle == OBSTACLE_BLOCKED || outlook.has_listener))
        return nullptr;
    return blame_outlook(input, &outlook, CAUSE_AWAITED_THREAD, is_weak);
}

static unsigned count_wake_ups_by_failed_child(const Process *process, bool is_at_any_wait)
{
    unsigned count = 0;
    FOR_EACH(Thread, thread, process->threads)
        FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
            if (waker->pid == process->failed_child.pid &&
                (is_at_any_wait || waker->is_for_current_wait))
                count += waker->count;
    return count;
}

/* A pool replaces a dead worker, and a supervisor a dead server, but neither repeats the request.
 */
Verdict *match_child_failed(const RuleInput *input)
{
    const Node *node = input->main_node;
    const FailedChild *child = &input->process->failed_child;
    if (!child->pid || !is_waiting(input, node) ||
        child->age_seconds > node_get_hold(node).seconds + CHILD_FAILURE_LEAD_SECONDS)
        return nullptr;
    const Wait *wait = &node->thread->wait;
    WaitPurpose purpose = thread_get_wait_purpose(node->thread);
    /* The child may have died holding the lock of a queue that the two shared. */
    bool is_last_sharer = wait_get_futex(wait)->is_shared && !wait->peers && purpose > PURPOSE_ITEM;
    bool expects_result = purpose == PURPOSE_RESULT || is_last_sharer;
    /* `cycle-stopped` needs less time, where it applies. */
    g_autoptr(Verdict) stopped_cycle = expects_result ? nullptr : blame_stopped_cycle(input, node);
    if (stopped_cycle)
        return nullptr;
    unsigned count = count_wake_ups_by_failed_child(input->process, is_last_sharer);
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_DEMAND);
    bool has_stopped_cycle =
        outlook.cycle && count >= MIN_CYCLE_COUNT && outlook.kind != OUTLOOK_STUCK;
    if (!(has_stopped_cycle && outlook.kind <= OUTLOOK_AWAITING) &&
        !(expects_result && count > 0 && outlook.kind <= OUTLOOK_HOUSEKEEPING))
        return nullptr;
    blame_critical_alone(&outlook, OBSTACLE_NONE);
    outlook.exited_waker = nullptr;
    return blame_outlook(input, &outlook, CAUSE_FAILED_CHILD,
                         !expects_result || !WIFSIGNALED(child->status));
}

Verdict *match_stream_stalled(const RuleInput *input)
{
    const Node *node = input->main_node;
    const Thread *thread = node->thread;
    if (!input->is_first_process || thread_get_wait_purpose(thread) != PURPOSE_REMAINDER ||
        isfinite(thread->wait.timeout) || thread_has_run(&thread->first, &thread->last) ||
        thread->blocked_seconds < MIN_CRITICAL_WAIT_SECONDS)
        return nullptr;
    FOR_EACH_VALUE(pid_t, pid, thread->wait.peers) {
        const Process *peer = snapshot_find(input->graph->snapshot, *pid);
        const Node *working = peer ? graph_find_working(input->graph, peer) : nullptr;
        if (working && node_is_heavy(working))
            return nullptr;
    }
    g_auto(Outlook) outlook = {.chain = g_ptr_array_new(),
                               .quiet_seconds = thread->blocked_seconds};
    g_ptr_array_add(outlook.chain, (Node *)node);
    return blame_outlook(input, &outlook, CAUSE_STALLED_STREAM, true);
}

/* A script parks its main thread on an event while another thread checks the clock for a job. */
static bool may_be_parked(const Thread *thread, const Outlook *outlook)
{
    if (!thread->stack.runtime_frames || thread_get_wait_purpose(thread) != PURPOSE_UNKNOWN ||
        history_get_endings(thread).count > 1 || outlook->obstacle > OBSTACLE_IDLE)
        return false;
    FOR_EACH(Node, node, outlook->background)
        if (node->thread->wait.kind == WAIT_SLEEP)
            return true;
    return false;
}

Verdict *match_only_housekeeping(const RuleInput *input)
{
    const Node *node = input->main_node;
    if (!is_waiting(input, node))
        return nullptr;
    g_auto(Outlook) outlook = outlook_find(input->graph, node, URGENCY_NONE);
    /* Nothing moves at all: a wait that only times out may be the program's way to sleep. */
    bool expects_result = node->thread->wait.is_demanding ||
                          thread_get_wait_purpose(node->thread) > PURPOSE_ITEM ||
                          node->condition == CONDITION_WAITING;
    if (outlook.kind > OUTLOOK_HOUSEKEEPING || outlook.obstacle == OBSTACLE_STOPPED ||
        (outlook.kind == OUTLOOK_STUCK && !expects_result))
        return nullptr;
    return may_be_parked(node->thread, &outlook)
               ? nullptr
               : blame_outlook(input, &outlook, CAUSE_HOUSEKEEPING, true);
}
