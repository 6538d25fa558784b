#include "diagnose/cycles.h"

#include <math.h>

#include "diagnose/graph.h"
#include "lib/base/each.h"

static bool waits_for_good(const Node *node)
{
    return node->condition == CONDITION_WAITING && !node->is_live && !node->waits_for_gpu &&
           isinf(node->thread->wait.timeout);
}

static bool is_at_a_standstill(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (!node->is_helper && node->condition != CONDITION_EXITED &&
            node->condition != CONDITION_PAUSED && !waits_for_good(node))
            return false;
    }
    return true;
}

/* A pool's result handler and its idle workers read from each other for life. */
static bool is_side_reader(const Graph *graph, const Node *node)
{
    const Thread *thread = node->thread;
    const Node *main_node = graph_get_main_node(graph, thread->process);
    return (thread->wait.kind == WAIT_READ || thread->wait.kind == WAIT_POLL) && !node->grabbed &&
           thread->tid != thread->process->pid &&
           graph_follow_owners(graph, main_node, nullptr) != node;
}

/* The threads one of which must move before this one can. Empty unless that is certain. */
static GPtrArray *list_successors(const Graph *graph, const Node *node)
{
    GPtrArray *next = g_ptr_array_new();
    if (!waits_for_good(node))
        return next;
    if (node->owner)
        g_ptr_array_add(next, node->owner);
    if (!node->peers)
        return next;
    FOR_EACH(Process, peer, node->peers)
        if (!is_at_a_standstill(graph, peer))
            return next;
    FOR_EACH(Process, peer, node->peers)
        FOR_EACH(Thread, thread, peer->threads) {
            Node *member = graph_node(graph, thread);
            /* A wait on a condition that is shared says nothing of who is to act. */
            if (!member->is_helper && node->thread->wait.kind != WAIT_CONDITION &&
                !is_side_reader(graph, member))
                g_ptr_array_add(next, member);
        }
    return next;
}

/* A node's state in Tarjan's search for strongly connected components. */
typedef struct {
    unsigned order, lowest_order; /* From 1; 0 until it is reached. */
    bool is_on_stack;
    GPtrArray *unvisited; /* Its successors that are yet to be followed. */
} Visit;

typedef struct {
    Graph *graph;
    Visit *visits;
    unsigned visit_count;
    GPtrArray
        *path; /* In place of recursion: a chain of locks can be as long as there are threads. */
    GPtrArray *stack; /* The nodes whose component is not yet complete. */
} Search;

static void enter_node(Search *search, Node *node)
{
    unsigned order = ++search->visit_count;
    search->visits[node->thread->index] =
        (Visit){order, order, true, list_successors(search->graph, node)};
    g_ptr_array_add(search->path, node);
    g_ptr_array_add(search->stack, node);
}

static void pop_component(const Search *search, const Node *root)
{
    bool has_several = search->stack->pdata[search->stack->len - 1] != root;
    for (Node *node = nullptr; node != root;) {
        node = g_ptr_array_steal_index(search->stack, search->stack->len - 1);
        search->visits[node->thread->index].is_on_stack = false;
        node->is_on_cycle = node->is_on_cycle || has_several;
    }
}

static void advance_search(Search *search)
{
    Node *node = search->path->pdata[search->path->len - 1];
    Visit *visit = &search->visits[node->thread->index];
    if (visit->unvisited->len == 0) {
        g_clear_pointer(&visit->unvisited, g_ptr_array_unref);
        g_ptr_array_remove_index(search->path, search->path->len - 1);
        if (visit->lowest_order == visit->order)
            pop_component(search, node);
        return;
    }
    Node *next = visit->unvisited->pdata[visit->unvisited->len - 1];
    const Visit *next_visit = &search->visits[next->thread->index];
    if (!next_visit->order) {
        enter_node(search, next);
        return;
    }
    if (next_visit->is_on_stack)
        visit->lowest_order = MIN(visit->lowest_order, next_visit->lowest_order);
    node->is_on_cycle = node->is_on_cycle || next == node;
    g_ptr_array_remove_index(visit->unvisited, visit->unvisited->len - 1);
}

void graph_mark_cycles(Graph *graph)
{
    g_autofree Visit *visits = g_new0(Visit, graph->snapshot->thread_count);
    g_autoptr(GPtrArray) path = g_ptr_array_new();
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    Search search = {graph, visits, 0, path, stack};
    for (unsigned i = 0; i < graph->snapshot->thread_count; i++) {
        if (visits[i].order || (!graph->nodes[i].owner && !graph->nodes[i].peers))
            continue;
        enter_node(&search, &graph->nodes[i]);
        while (path->len > 0)
            advance_search(&search);
    }
}

/* Breadth first, so that the cycle is a shortest one. */
static GPtrArray *find_cycle_through(const Graph *graph, Node *start)
{
    g_autoptr(GHashTable) came_from = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    g_ptr_array_add(queue, start);
    for (guint i = 0; i < queue->len && !g_hash_table_contains(came_from, start); i++) {
        g_autoptr(GPtrArray) next = list_successors(graph, queue->pdata[i]);
        FOR_EACH(Node, node, next)
            if (!g_hash_table_contains(came_from, node)) {
                g_hash_table_insert(came_from, node, queue->pdata[i]);
                g_ptr_array_add(queue, node);
            }
    }
    Node *node = g_hash_table_lookup(came_from, start);
    GPtrArray *cycle = node ? g_ptr_array_new() : nullptr;
    for (; node && node != start; node = g_hash_table_lookup(came_from, node))
        g_ptr_array_insert(cycle, 0, node);
    if (cycle)
        g_ptr_array_insert(cycle, 0, start);
    return cycle;
}

GPtrArray *graph_find_cycle(const Graph *graph, const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        Node *node = graph_node(graph, thread);
        GPtrArray *cycle = node->is_on_cycle ? find_cycle_through(graph, node) : nullptr;
        if (cycle)
            return cycle;
    }
    return nullptr;
}
