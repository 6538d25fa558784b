#include "diagnose/graph.h"

#include "diagnose/bus-service.h"
#include "diagnose/conditions.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

static const Thread *find_owner(const Snapshot *snapshot, const Thread *waiter)
{
    const Thread *owner = process_find_inner(waiter->process, waiter->wait.owner);
    FOR_EACH_VALUE(pid_t, pid, waiter->wait.peers) {
        const Process *sharer = snapshot_find(snapshot, *pid);
        owner = owner ?: sharer ? process_find_inner(sharer, waiter->wait.owner) : nullptr;
    }
    return owner;
}

static bool owner_must_be_gone(const Snapshot *snapshot, const Thread *waiter)
{
    const Process *process = waiter->process;
    FOR_EACH_VALUE(pid_t, pid, waiter->wait.peers)
        if (!snapshot_find(snapshot, *pid))
            return false;
    /* Other languages' locks look like glibc's, but hold data where it has the owner. */
    bool is_glibc_lock = waiter->wait.kind == WAIT_STREAM_LOCK ||
                         stack_top_has_role(&waiter->stack, FUNCTION_OWNED_LOCK);
    /* The thread that forked still holds its locks, under the id that it had before. */
    bool may_be_forker = process->stat.forked_without_exec && waiter->tid != process->pid;
    return is_glibc_lock && !may_be_forker && !process->threads_changed;
}

static void link_owner(Graph *graph, Node *node)
{
    const Thread *thread = node->thread;
    if (thread->wait.kind == WAIT_BARE_LOCK && stack_reentered_call(&thread->stack))
        node->owner = node;
    if (thread->wait.owner == 0)
        return;
    const Thread *owner = find_owner(graph->snapshot, thread);
    if (owner)
        node->owner = graph_node(graph, owner);
    else
        node->owner_is_gone = owner_must_be_gone(graph->snapshot, thread);
}

static pid_t grab_in_the_way(const Process *server, const Wait *wait)
{
    const Connection *holder = process_grab_holder(server);
    if (!holder || !activity_is_serving(process_main_thread(server)))
        return 0;
    FOR_EACH_VALUE(Connection, connection, server->connections)
        if (connection->socket == wait_get_descriptors(wait)->socket && connection->is_muted &&
            connection->has_request)
            return holder->pid;
    return 0;
}

static void link_peers(Graph *graph, Node *node)
{
    FOR_EACH_VALUE(pid_t, pid, node->thread->wait.peers) {
        Process *peer = snapshot_find(graph->snapshot, *pid);
        pid_t holder = peer ? grab_in_the_way(peer, &node->thread->wait) : 0;
        const Process *server = peer;
        if (holder)
            peer = snapshot_find(graph->snapshot, holder);
        if (!peer) {
            node->condition = CONDITION_WAKEABLE;
            return;
        }
        if (holder)
            node->grabbed = server;
        node->peers = node->peers ?: g_ptr_array_new();
        g_ptr_array_add(node->peers, peer);
    }
}

/* A compositor's input and display threads run event loops too, on other descriptors. */
static bool serves_wayland_clients(const Thread *thread)
{
    const DescriptorWait *descriptors = wait_get_descriptors(&thread->wait);
    return descriptors->is_event_loop
               ? descriptors->is_on_wayland_clients
               : stack_find(&thread->stack, FUNCTION_WAYLAND_DISPATCH) != nullptr;
}

bool graph_serves_on_side_thread(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (process->connections && process->traits->display == DISPLAY_WAYLAND &&
            thread->tid != process->pid && serves_wayland_clients(thread))
            return true;
    return false;
}

bool graph_must_serve(const Process *process)
{
    return process->connections && (process->has_served || process->connections->len > 0) &&
           !graph_serves_on_side_thread(process);
}

static bool is_working(const Node *node)
{
    return node->condition == CONDITION_WORKING &&
           (!node->is_helper || activity_is_busy(node->thread) || node->thread->last.state == 'D');
}

/* A runtime's helper waits for the runtime's own events; that can wake none of the program. */
static bool is_waker(const Node *node)
{
    if (!node->is_live || !node->is_helper)
        return node->is_live;
    const Wait *wait = &node->thread->wait;
    return is_working(node) || wait_get_descriptors(wait)->is_on_connections ||
           wait->kind == WAIT_CHILD || wait->kind == WAIT_FILE_LOCK;
}

static bool has_waker(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (is_waker(graph_node(graph, thread)))
            return true;
    return false;
}

bool graph_process_is_live(const Graph *graph, const Process *process)
{
    const Thread *main_thread = process_main_thread(process);
    Condition condition = graph_node(graph, main_thread)->condition;
    if (graph_must_serve(process) && condition != CONDITION_WORKING)
        return condition != CONDITION_STOPPED && activity_is_serving(main_thread);
    return has_waker(graph, process);
}

static bool could_be_woken(const Graph *graph, const Node *node, bool process_has_waker)
{
    const Wait *wait = &node->thread->wait;
    /* Waiting for a signal is a way to idle, but not while holding what others need. */
    bool tolerates_pause = !wait_is_for_lock(wait) && !node->grabbed;
    if (node->owner)
        return node->owner->is_live ||
               (tolerates_pause && node->owner->condition == CONDITION_PAUSED);
    if (node->owner_is_gone)
        return false;
    if (!node->peers)
        return process_has_waker;
    FOR_EACH(Process, peer, node->peers)
        if (graph_process_is_live(graph, peer) ||
            (tolerates_pause &&
             graph_node(graph, process_main_thread(peer))->condition == CONDITION_PAUSED))
            return true;
    return wait_get_futex(wait)->is_shared && process_has_waker;
}

static void spread_life(Graph *graph)
{
    for (bool spread = true; spread;) {
        spread = false;
        FOR_EACH(Process, process, graph->snapshot->processes) {
            bool process_has_waker = has_waker(graph, process);
            FOR_EACH(Thread, thread, process->threads) {
                Node *node = graph_node(graph, thread);
                if (node->condition == CONDITION_WAITING && !node->is_live &&
                    could_be_woken(graph, node, process_has_waker))
                    spread = node->is_live = true;
            }
        }
    }
}

void graph_init(Graph *graph, const Snapshot *snapshot)
{
    *graph = (Graph){snapshot, g_new0(Node, snapshot->thread_count)};
    FOR_EACH(Process, process, snapshot->processes)
        conditions_assess(graph, process);
    for (Node *node = graph->nodes; node < graph->nodes + snapshot->thread_count; node++) {
        if (node->condition == CONDITION_WAITING)
            link_owner(graph, node);
        if (node->condition == CONDITION_WAITING && !node->owner && !node->owner_is_gone)
            link_peers(graph, node);
        if (thread_is_bus_caller(node->thread))
            node->bus_service = bus_service_find(snapshot, node->thread);
        node->is_live =
            node->condition == CONDITION_WORKING || node->condition == CONDITION_TIMED ||
            node->condition == CONDITION_LISTENING || node->condition == CONDITION_WAKEABLE;
    }
    spread_life(graph);
}

const Node *graph_find_working(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (is_working(graph_node(graph, thread)))
            return graph_node(graph, thread);
    return nullptr;
}

const Node *graph_find(const Graph *graph, const Process *process, Condition condition)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (!node->is_helper && node->condition == condition)
            return node;
    }
    return nullptr;
}

void nodes_add_once(GPtrArray *nodes, const Node *node)
{
    if (!g_ptr_array_find(nodes, node, nullptr))
        g_ptr_array_add(nodes, (Node *)node);
}

const Node *graph_follow_owners(const Graph *graph, const Node *node, GPtrArray *chain)
{
    g_autoptr(GHashTable) listed = chain ? g_hash_table_new(nullptr, nullptr) : nullptr;
    for (guint i = 0; chain && i < chain->len; i++)
        g_hash_table_add(listed, chain->pdata[i]);
    for (unsigned steps = 0; steps < graph->snapshot->thread_count; steps++) {
        if (chain && g_hash_table_add(listed, (Node *)node))
            g_ptr_array_add(chain, (Node *)node);
        if (!node->owner || node->owner->thread->process != node->thread->process)
            break;
        node = node->owner;
    }
    return node;
}
