#include "diagnose/job/groups.h"

#include "lib/base/each.h"
#include "lib/model/job-diagnosis.h"

/* A rank that is stopped or deadlocked inside a collective is not merely waiting in it. */
static bool can_respond(const ProcessFacts *rank)
{
    return rank->kind != VERDICT_STOPPED && rank->kind != VERDICT_KERNEL_WAIT &&
           !(rank->kind == VERDICT_DEADLOCK && rank->is_proven);
}

static void add_rank(GPtrArray *groups, GHashTable *by_frames, ProcessFacts *rank)
{
    RankGroup *group = g_hash_table_lookup(by_frames, rank->position.frames);
    if (!group) {
        group = g_new(RankGroup, 1);
        *group = (RankGroup){.ranks = g_ptr_array_new(), .position = rank->position};
        g_hash_table_insert(by_frames, rank->position.frames, group);
        g_ptr_array_add(groups, group);
    }
    g_ptr_array_add(group->ranks, rank);
    /* NCCL's collectives are kernels, so their callers wait in the GPU's runtime. */
    if (can_respond(rank) && (rank->position.is_communicating || rank->kind == VERDICT_GPU_WAIT))
        group->is_waiting = true;
}

static bool is_not_waiting(const RankGroup *group)
{
    return !group->is_waiting;
}

static bool is_finalizing(const RankGroup *group)
{
    return group->position.is_finalizing;
}

/* Marks the groups that satisfy `predicate`, if some do and some do not. */
static bool mark_outliers(GPtrArray *groups, bool (*predicate)(const RankGroup *))
{
    guint match_count = 0;
    FOR_EACH(RankGroup, group, groups)
        match_count += predicate(group);
    if (match_count == 0 || match_count == groups->len)
        return false;
    FOR_EACH(RankGroup, group, groups)
        group->is_outlier = predicate(group);
    return true;
}

static void mark_minorities(GPtrArray *groups)
{
    const RankGroup *largest = groups->pdata[groups->len - 1];
    FOR_EACH(RankGroup, group, groups)
        group->is_outlier = group->ranks->len < largest->ranks->len;
}

static int compare_groups(const void *a, const void *b)
{
    const RankGroup *first = *(RankGroup *const *)a;
    const RankGroup *second = *(RankGroup *const *)b;
    if (first->is_outlier != second->is_outlier)
        return second->is_outlier - first->is_outlier;
    return (int)first->ranks->len - (int)second->ranks->len;
}

GPtrArray *rank_groups_new(const GPtrArray *ranks)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(rank_group_free);
    g_autoptr(GHashTable) responsive =
        g_hash_table_new(position_frames_hash, position_frames_equal);
    g_autoptr(GHashTable) unresponsive =
        g_hash_table_new(position_frames_hash, position_frames_equal);
    FOR_EACH(ProcessFacts, rank, ranks)
        add_rank(groups, can_respond(rank) ? responsive : unresponsive, rank);
    g_ptr_array_sort(groups, compare_groups);
    if (!mark_outliers(groups, is_not_waiting) && !mark_outliers(groups, is_finalizing))
        mark_minorities(groups);
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}
