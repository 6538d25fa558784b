#include "diagnose/job/ranks.h"

#include <string.h>

#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/job-facts.h"

typedef struct {
    GPtrArray *members;
    int64_t time_us;
    bool starts_another; /* Its ranks are launchers, as torchrun is under srun. */
    bool has_program;    /* Rather than only wrappers. */
} Run;

static void free_run(void *run)
{
    g_ptr_array_unref(((Run *)run)->members);
    g_free(run);
}

static guint hash_process(const void *item)
{
    const ProcessFacts *facts = item;
    return g_direct_hash(facts->machine) * 31 + (guint)facts->pid;
}

static gboolean is_same_process(const void *a, const void *b)
{
    const ProcessFacts *first = a;
    const ProcessFacts *second = b;
    return first->machine == second->machine && first->pid == second->pid;
}

/* A set of each process's newest facts. */
static GHashTable *index_newest_facts(const GPtrArray *processes)
{
    GHashTable *by_pid = g_hash_table_new(hash_process, is_same_process);
    FOR_EACH(ProcessFacts, facts, processes) {
        const ProcessFacts *known = g_hash_table_lookup(by_pid, facts);
        if (facts->rank != NO_RANK && (!known || known->time_us < facts->time_us))
            g_hash_table_add(by_pid, facts);
    }
    return by_pid;
}

static const ProcessFacts *find_ancestor(GHashTable *by_pid, const ProcessFacts *facts,
                                         size_t index)
{
    return g_hash_table_lookup(
        by_pid, &(ProcessFacts){.machine = facts->machine, .pid = facts->ancestors[index]});
}

/* A rank's children inherit its variables. */
static bool is_child_of_rank(GHashTable *by_pid, const ProcessFacts *facts)
{
    for (size_t i = 0; i < MAX_ANCESTORS; i++) {
        const ProcessFacts *ancestor = find_ancestor(by_pid, facts, i);
        if (ancestor && ancestor->run_id == facts->run_id && ancestor->rank == facts->rank &&
            !ancestor->is_wrapper && ancestor->pid != facts->pid &&
            (ancestor->position.is_communicating || !facts->position.is_communicating))
            return true;
    }
    return false;
}

static Run *ensure_run(GHashTable *runs, const ProcessFacts *facts)
{
    Run *run = g_hash_table_lookup(runs, facts->run_id);
    if (!run) {
        run = g_new(Run, 1);
        *run = (Run){.members = g_ptr_array_new()};
        g_hash_table_insert(runs, (char *)facts->run_id, run);
    }
    return run;
}

static void add_to_run(GHashTable *runs, GHashTable *by_pid, ProcessFacts *facts)
{
    Run *run = ensure_run(runs, facts);
    g_ptr_array_add(run->members, facts);
    run->time_us = MAX(run->time_us, facts->time_us);
    run->has_program = run->has_program || !facts->is_wrapper;
    for (size_t i = 0; i < MAX_ANCESTORS; i++) {
        const ProcessFacts *ancestor = find_ancestor(by_pid, facts, i);
        if (ancestor && ancestor->run_id != facts->run_id)
            ensure_run(runs, ancestor)->starts_another = true;
    }
}

static bool is_job(const Run *run)
{
    return run->has_program && !run->starts_another;
}

static const Run *choose_newest_run(GHashTable *runs, unsigned *other_run_count)
{
    const Run *best = nullptr;
    unsigned job_count = 0;
    g_autoptr(GList) all = g_hash_table_get_values(runs);
    for (const GList *link = all; link; link = link->next) {
        const Run *run = link->data;
        job_count += is_job(run);
        if (!best || (is_job(run) == is_job(best) ? run->time_us > best->time_us : is_job(run)))
            best = run;
    }
    *other_run_count = job_count ? job_count - 1 : 0;
    return best;
}

/* Of processes that have one rank between them, such as a shell, its program and a `tee`. */
static bool is_better_candidate(const ProcessFacts *a, const ProcessFacts *b)
{
    if (a->is_wrapper != b->is_wrapper)
        return b->is_wrapper;
    if (a->position.is_communicating != b->position.is_communicating)
        return a->position.is_communicating;
    return a->thread_count > b->thread_count;
}

static GPtrArray *choose_process_per_rank(GPtrArray *members)
{
    GPtrArray *ranks = g_ptr_array_new();
    const ProcessFacts *newest = nullptr;
    process_facts_sort(members);
    FOR_EACH(ProcessFacts, facts, members) {
        if (!newest || newest->rank != facts->rank) {
            newest = facts;
            g_ptr_array_add(ranks, facts);
        } else if (newest->time_us - facts->time_us < SAME_DUMP_US &&
                   is_better_candidate(facts, ranks->pdata[ranks->len - 1])) {
            ranks->pdata[ranks->len - 1] = facts;
        }
    }
    return ranks;
}

GPtrArray *ranks_choose(const GPtrArray *processes, unsigned *other_run_count)
{
    g_autoptr(GHashTable) by_pid = index_newest_facts(processes);
    g_autoptr(GHashTable) runs = g_hash_table_new_full(nullptr, nullptr, nullptr, free_run);
    FOR_EACH(ProcessFacts, facts, processes)
        if (g_hash_table_lookup(by_pid, facts) == facts && !is_child_of_rank(by_pid, facts))
            add_to_run(runs, by_pid, facts);
    const Run *run = choose_newest_run(runs, other_run_count);
    return run ? choose_process_per_rank(run->members) : nullptr;
}

static int compare_node_then_pid(const void *a, const void *b)
{
    const ProcessFacts *first = *(ProcessFacts *const *)a;
    const ProcessFacts *second = *(ProcessFacts *const *)b;
    return first->rank - second->rank ?: strcmp(first->machine, second->machine) ?: first->pid - second->pid;
}

static guint hash_parent_and_rank(const void *item)
{
    const ProcessFacts *facts = item;
    return (g_direct_hash(facts->machine) * 31 + (guint)facts->ancestors[0]) * 31 +
           (guint)facts->rank;
}

static gboolean are_siblings(const void *a, const void *b)
{
    const ProcessFacts *first = a;
    const ProcessFacts *second = b;
    return first->machine == second->machine && first->ancestors[0] == second->ancestors[0] &&
           first->rank == second->rank && first->name == second->name;
}

/* A rank has its library's threads; a resource tracker beside it has one. */
static bool could_be_spawned(const ProcessFacts *facts, GHashTable *newest)
{
    const ProcessFacts *last = g_hash_table_lookup(newest, facts->machine);
    return facts->ancestors[0] && facts->thread_count > 1 &&
           last->time_us - facts->time_us < SAME_DUMP_US;
}

GPtrArray *ranks_number_spawned(GPtrArray *processes)
{
    g_autoptr(GHashTable) newest = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(ProcessFacts, facts, processes) {
        const ProcessFacts *last = g_hash_table_lookup(newest, facts->machine);
        if (!last || last->time_us < facts->time_us)
            g_hash_table_insert(newest, (char *)facts->machine, facts);
    }
    g_autoptr(GHashTable) sibling_groups = g_hash_table_new(hash_parent_and_rank, are_siblings);
    FOR_EACH(ProcessFacts, facts, processes)
        if (facts->position.is_communicating && could_be_spawned(facts, newest))
            g_hash_table_add(sibling_groups, facts);
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_process, is_same_process);
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    FOR_EACH(ProcessFacts, facts, processes)
        if (could_be_spawned(facts, newest) && g_hash_table_contains(sibling_groups, facts) &&
            g_hash_table_add(seen, facts))
            g_ptr_array_add(ranks, facts);
    if (ranks->len < 2 * MAX(g_hash_table_size(sibling_groups), 1))
        return nullptr;
    g_ptr_array_sort(ranks, compare_node_then_pid);
    int next_rank = 0;
    FOR_EACH(ProcessFacts, facts, ranks) {
        facts->rank = next_rank++;
        facts->world_size = 0;
    }
    return g_steal_pointer(&ranks);
}
