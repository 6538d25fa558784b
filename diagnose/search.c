#include "diagnose/search.h"

#include <math.h>

#include "diagnose/history.h"
#include "diagnose/holds.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/stacks.h"

static const Node *find_node(const ThreadSearch *search, pid_t tid)
{
    return g_hash_table_lookup(search->nodes, GINT_TO_POINTER(tid));
}

/* At least the time for which the daemon has watched it. */
static double get_held_seconds(const Graph *graph, const Node *node)
{
    return node_get_hold(node).seconds ?: node->thread->blocked_seconds ?: snapshot_get_watched_seconds(graph->snapshot, node->thread->process);
}

static void add_delegate(const ThreadSearch *search, const Node *node, pid_t tid,
                         double age_seconds)
{
    const Node *client = find_node(search, tid);
    if (!client || client->thread->process != node->thread->process)
        return;
    double max_age = get_held_seconds(search->graph, client) + DELEGATION_SECONDS;
    if (age_seconds > max_age)
        return;
    /* It was only handed a lock, such as the GIL, if it has ticked since before. */
    if (history_get_steady_seconds(node->thread, true) > max_age)
        return;
    /* A toolkit's reader shares the display connection's lock with every thread that draws. */
    if (stack_find(&node->thread->stack, FUNCTION_EVENT_READER))
        return;
    GPtrArray *delegates = g_hash_table_lookup(search->delegates, GINT_TO_POINTER(tid));
    if (!delegates)
        g_hash_table_insert(search->delegates, GINT_TO_POINTER(tid), delegates = g_ptr_array_new());
    g_ptr_array_add(delegates, (Node *)node);
}

static void index_threads(const ThreadSearch *search)
{
    const Node *end = search->graph->nodes + search->graph->snapshot->thread_count;
    for (Node *node = search->graph->nodes; node < end; node++)
        g_hash_table_insert(search->nodes, GINT_TO_POINTER(node->thread->tid), node);
    for (const Node *node = search->graph->nodes; node < end; node++) {
        const WakeHistory *history = &node->thread->history;
        add_delegate(search, node, history->creator_tid, history->age_seconds);
        FOR_EACH_VALUE(Waker, waker, history->wakers)
            add_delegate(search, node, waker->tid, waker->age_seconds);
    }
}

void search_follow_link(ThreadSearch *search, const Node *from, const Node *to, Link link)
{
    ThreadVisit *visit = &search->visits[to->thread->index];
    if (link <= visit->link)
        return;
    visit->link = link;
    visit->from = visit->from ?: from;
    g_queue_push_tail(&search->queue, (Node *)to);
}

void search_raise_outlook(ThreadSearch *search, OutlookKind kind)
{
    search->outlook.kind = MAX(search->outlook.kind, kind);
}

bool search_note_obstacle(ThreadSearch *search, const Node *node, Obstacle obstacle)
{
    bool is_connected = search->visits[node->thread->index].link > LINK_NONE ||
                        node->thread->process != search->critical->thread->process;
    if (obstacle < search->outlook.obstacle ||
        (obstacle == search->outlook.obstacle &&
         is_connected <= search->outlook.is_culprit_connected))
        return false;
    search->outlook.is_culprit_connected = is_connected;
    search->outlook.obstacle = obstacle;
    search->outlook.culprit = node;
    return true;
}

static void follow_process(ThreadSearch *search, const Node *from, const Process *process)
{
    if (g_hash_table_add(search->processes, (Process *)process))
        FOR_EACH(Thread, thread, process->threads)
            search_follow_link(search, from, graph_node(search->graph, thread), LINK_NONE);
}

static void follow_wakers(ThreadSearch *search, const Node *node)
{
    /* An idle pool's workers have been woken by all sorts. */
    const Waker *regular = search->visits[node->thread->index].link >= LINK_JOINED
                               ? history_find_regular_waker(node->thread)
                               : nullptr;
    search->outlook.cycle = search->outlook.cycle ?: regular;
    FOR_EACH_VALUE(Waker, waker, node->thread->history.wakers) {
        if (!waker->tid || !waker->is_for_current_wait)
            continue;
        /* Whoever started a thread that has exited may start another. */
        const Node *other = find_node(search, waker->has_exited ? waker->creator_tid : waker->tid);
        if (other && other != node)
            search_follow_link(search, node, other, LINK_WAKER);
        else if (!other && !waker->has_exited)
            search_raise_outlook(search, OUTLOOK_ADVANCING);
        if (waker == regular && waker->has_exited &&
            search_note_obstacle(search, node, OBSTACLE_EXITED))
            search->outlook.exited_waker = waker;
    }
}

/* Nothing says which of them it joins. */
static void follow_created_threads(ThreadSearch *search, const Node *node)
{
    FOR_EACH(Thread, thread, node->thread->process->threads)
        if (thread->history.creator_tid == node->thread->tid &&
            search->urgency != URGENCY_EVENT_LOOP)
            search_follow_link(search, node, graph_node(search->graph, thread), LINK_DELEGATE);
}

void search_expand_node(ThreadSearch *search, const Node *node)
{
    const Thread *thread = node->thread;
    ThreadVisit *visit = &search->visits[thread->index];
    if (node->owner) {
        search_follow_link(search, node, node->owner,
                           thread->wait.kind == WAIT_JOIN ? LINK_JOINED : LINK_OWNER);
        return;
    }
    follow_wakers(search, node);
    if (visit->is_expanded)
        return;
    visit->is_expanded = true;
    if (visit->link > LINK_NONE && thread->wait.kind == WAIT_CONDITION &&
        thread_get_wait_purpose(thread) == PURPOSE_JOIN)
        follow_created_threads(search, node);
    const GPtrArray *delegates =
        g_hash_table_lookup(search->delegates, GINT_TO_POINTER(thread->tid));
    for (guint i = 0; delegates && visit->link > LINK_NONE && i < delegates->len; i++)
        search_follow_link(search, node, delegates->pdata[i], LINK_DELEGATE);
    FOR_EACH_VALUE(pid_t, pid, thread->wait.peers) {
        const Process *peer = snapshot_find(search->graph->snapshot, *pid);
        /* A server that answers keeps a hidden window waiting; one that does not has its own
         * verdict. */
        if (!peer || peer->connections || thread_awaits_terminal(thread))
            search_raise_outlook(search, OUTLOOK_ADVANCING);
        else
            follow_process(search, node, peer);
    }
    if (!thread->wait.peers || wait_get_futex(&thread->wait)->is_shared)
        follow_process(search, node, thread->process);
}

void search_init(ThreadSearch *search, const Graph *graph, const Node *critical, Urgency urgency)
{
    *search = (ThreadSearch){
        .graph = graph,
        .critical = critical,
        .urgency = urgency,
        .held_seconds = get_held_seconds(graph, critical),
        .visits = g_new0(ThreadVisit, graph->snapshot->thread_count),
        .nodes = g_hash_table_new(nullptr, nullptr),
        .delegates =
            g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)g_ptr_array_unref),
        .known_wakers = history_list_wakers(graph->snapshot),
        .processes = g_hash_table_new(nullptr, nullptr),
        .outlook = {.background = g_ptr_array_new(), .quiet_seconds = INFINITY},
    };
    index_threads(search);
}

void search_clear(ThreadSearch *search)
{
    g_free(search->visits);
    g_hash_table_unref(search->nodes);
    g_hash_table_unref(search->delegates);
    g_hash_table_unref(search->known_wakers);
    g_hash_table_unref(search->processes);
    g_clear_pointer(&search->resting_functions, g_hash_table_unref);
    g_queue_clear(&search->queue);
}
