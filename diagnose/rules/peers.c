/* Waits that lead to another process. */
#include "diagnose/graph.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "lib/base/each.h"
#include "lib/base/pids.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

static bool needs_answer(const Node *node)
{
    return node->owner || node->thread->wait.is_demanding ||
           stack_find(&node->thread->stack, FUNCTION_DISPLAY_ROUND_TRIP);
}

static bool awaits_server(const Node *node, const Process *peer)
{
    const Process *client = node->thread->process;
    return peer && peer->connections &&
           activity_awaits_server(node->thread, peer->pid,
                                  client->has_unread_requests && client->display_pid == peer->pid);
}

/* A holder that works, or talks to the server, is using its grab. */
bool sits_on_grab(const Graph *graph, const Process *holder, const Process *server)
{
    FOR_EACH(Thread, thread, holder->threads)
        if (pids_contain(thread->wait.peers, server->pid) && thread->has_moved)
            return false;
    const Node *node = graph_get_main_node(graph, holder);
    return node->condition != CONDITION_WORKING && node->condition != CONDITION_LISTENING;
}

Verdict *blame_grab(const Graph *graph, const Process *process, const Process *holder,
                    const Process *server)
{
    Verdict *verdict = verdict_new(process, VERDICT_BLOCKED, CAUSE_GRAB);
    verdict->filed_under = holder;
    verdict->grabbed = server;
    nodes_add_once(verdict->culprits, graph_get_main_node(graph, holder));
    return verdict;
}

Verdict *blame_peer(const RuleInput *input, const Node *node, const Process *peer)
{
    const Graph *graph = input->graph;
    const Verdict *behind = rules_judge(input->diagnosis, peer);
    if (!behind)
        return nullptr;
    bool is_hung = verdict_is_hang(behind->kind);
    if (node->grabbed && behind->cause != CAUSE_CYCLE && sits_on_grab(graph, peer, node->grabbed))
        return blame_grab(graph, input->process, peer, node->grabbed);
    bool idles_with_lock = !node->is_live && wait_is_for_lock(&node->thread->wait);
    bool awaits_stopped_peer =
        behind->kind == VERDICT_STOPPED && (needs_answer(node) || awaits_server(node, peer));
    if (!is_hung && !idles_with_lock && !awaits_stopped_peer)
        return nullptr;

    Verdict *verdict = verdict_new(input->process, VERDICT_BLOCKED, CAUSE_PEER);
    if (is_hung) {
        verdict->filed_under = behind->filed_under;
        verdict->timeout_class = behind->timeout_class == TIMEOUT_CLASS_LONG_WAIT
                                     ? TIMEOUT_CLASS_LONG_WAIT
                                     : TIMEOUT_CLASS_STALL;
    } else if (awaits_stopped_peer && peer->connections) {
        /* All of its clients are in one incident. */
        verdict->filed_under = peer;
    }
    g_ptr_array_extend(verdict->culprits, behind->culprits, nullptr, nullptr);
    if (verdict->culprits->len == 0)
        nodes_add_once(verdict->culprits, graph_get_main_node(graph, peer));
    verdict->behind = behind;
    return verdict;
}

Verdict *follow_wait_to_peer(const RuleInput *input, const Node *start)
{
    const Graph *graph = input->graph;
    const Node *node = graph_follow_owners(graph, start, nullptr);
    Verdict *verdict = nullptr;
    if (node->owner)
        verdict = node->is_live ? nullptr : blame_peer(input, node, node->owner->thread->process);
    /* A lone peer can be hung for this waiter while some of its threads run on. */
    else if (node->peers &&
             (!node->is_live || node->grabbed || (node->peers->len == 1 && needs_answer(node))))
        FOR_EACH(Process, peer, node->peers)
            verdict = verdict ?: blame_peer(input, node, peer);
    if (verdict)
        graph_follow_owners(graph, start, verdict->chain);
    return verdict;
}

/* `server` may be NULL. */
static Verdict *blame_server_of(const RuleInput *input, const Node *node, const Process *server)
{
    if (!awaits_server(node, server))
        return nullptr;
    const Graph *graph = input->graph;
    const Connection *grab = process_grab_holder(server);
    const Process *holder = grab ? snapshot_find(graph->snapshot, grab->pid) : nullptr;
    Verdict *verdict =
        activity_is_server_unavailable(server) ? blame_peer(input, node, server) : nullptr;
    if (!verdict && holder && holder != input->process && input->process->has_unread_requests &&
        sits_on_grab(graph, holder, server))
        verdict = blame_grab(graph, input->process, holder, server);
    if (verdict)
        nodes_add_once(verdict->chain, node);
    return verdict;
}

/* The graph counts a wait as live if its other descriptors, or a busy server's other threads, could
 * end it. The window is frozen all the same. */
static Verdict *blame_display_server(const RuleInput *input)
{
    const Snapshot *snapshot = input->graph->snapshot;
    Verdict *verdict = blame_server_of(input, input->main_node,
                                       snapshot_find(snapshot, input->process->display_pid));
    FOR_EACH(Thread, thread, input->process->threads)
        FOR_EACH_VALUE(pid_t, pid, thread->wait.peers)
            verdict = verdict
                          ?: blame_server_of(input, graph_node(input->graph, thread),
                                             snapshot_find(snapshot, *pid));
    return verdict;
}

Verdict *match_blocked_on_peer(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    bool is_live = graph_process_is_live(graph, process);
    Verdict *verdict = follow_wait_to_peer(input, graph_get_main_node(graph, process));
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        const Process *peer = node->peers ? node->peers->pdata[0] : nullptr;
        /* Whichever thread draws, the window is frozen while it waits. */
        bool draws = peer && (peer->connections || node->grabbed) && needs_answer(node);
        if (!verdict && peer && (draws || !is_live))
            verdict = follow_wait_to_peer(input, node);
    }
    return verdict ?: blame_display_server(input);
}

Verdict *match_blocked_by_grab(const RuleInput *input)
{
    g_autoptr(Verdict) verdict = match_blocked_on_peer(input);
    return verdict && verdict->cause == CAUSE_GRAB ? g_steal_pointer(&verdict) : nullptr;
}
