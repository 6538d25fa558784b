/* Waits that no thread is left to end. */
#include "diagnose/graph.h"
#include "diagnose/rules/rules.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/model/stacks.h"

static uint64_t stack_hash(const Thread *thread)
{
    uint64_t hash = 0;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        hash = hash_mix(hash, frame->location->address);
    return hash;
}

/* Idle workers share a stack. The thread that lacks an answer is the odd one, and if the main
 * thread only joins it, the one behind that. */
static const Node *find_odd_waiter(const Graph *graph, const Process *process)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Thread, thread, process->threads) {
        void *key = GSIZE_TO_POINTER(stack_hash(thread));
        g_hash_table_insert(
            counts, key, GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(counts, key)) + 1));
    }
    const Node *odd = graph_follow_owners(graph, graph_get_main_node(graph, process), nullptr);
    unsigned fewest =
        GPOINTER_TO_UINT(g_hash_table_lookup(counts, GSIZE_TO_POINTER(stack_hash(odd->thread))));
    /* A main thread that awaits a result says more than any idle thread. */
    bool is_demanding = thread_get_wait_purpose(odd->thread) >= PURPOSE_RESULT;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        unsigned count =
            GPOINTER_TO_UINT(g_hash_table_lookup(counts, GSIZE_TO_POINTER(stack_hash(thread))));
        if (count < fewest && node->condition == CONDITION_WAITING && !node->is_helper &&
            !node->owner && !is_demanding) {
            odd = node;
            fewest = count;
        }
    }
    return odd;
}

static bool rests_on_outsider(const Graph *graph, const Node *node)
{
    if (node->condition == CONDITION_STOPPED)
        return true;
    for (guint i = 0; node->peers && i < node->peers->len; i++)
        if (graph_find(graph, node->peers->pdata[i], CONDITION_STOPPED) ||
            graph_find(graph, node->peers->pdata[i], CONDITION_SPINNING))
            return true;
    return false;
}

/* No owner links them, but none of them is at rest. */
static void add_other_parties(const Graph *graph, Verdict *verdict)
{
    FOR_EACH(Thread, thread, verdict->process->threads) {
        const Node *node = graph_node(graph, thread);
        WaitPurpose purpose = thread_get_wait_purpose(thread);
        if (node->condition == CONDITION_WAITING && !node->is_helper &&
            verdict->chain->len < MAX_NAMED_PARTIES &&
            (purpose == PURPOSE_LOCK || purpose == PURPOSE_RESULT || purpose == PURPOSE_SPACE))
            nodes_add_once(verdict->chain, node);
    }
}

Verdict *match_no_waker(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    if (graph_process_is_live(graph, process) || graph_find(graph, process, CONDITION_SPINNING))
        return nullptr;
    /* A worker that awaits orders is idle, and the fault lies with whoever was to give them. */
    if (!input->is_first_process && input->main_blocker->peers &&
        !input->main_blocker->thread->wait.is_demanding)
        return nullptr;
    const Node *lock_waiter = nullptr;
    FOR_EACH(Thread, thread, process->threads) {
        const Node *node = graph_node(graph, thread);
        if (rests_on_outsider(graph, node))
            return nullptr;
        if (node->condition == CONDITION_WAITING && wait_is_for_lock(&thread->wait))
            lock_waiter = lock_waiter ?: node;
    }
    bool main_waits = graph_get_main_node(graph, process)->condition == CONDITION_WAITING &&
                      !graph_get_main_node(graph, process)->is_helper;
    if (!main_waits && !lock_waiter)
        return nullptr;
    const Node *stuck = lock_waiter ? graph_follow_owners(graph, lock_waiter, nullptr)
                                    : find_odd_waiter(graph, process);
    Verdict *verdict = blame_no_waker(graph, stuck);
    if (verdict && lock_waiter && verdict->chain->len == 1) {
        g_ptr_array_set_size(verdict->chain, 0);
        graph_follow_owners(graph, lock_waiter, verdict->chain);
    }
    if (verdict)
        add_other_parties(graph, verdict);
    return verdict;
}
