#include "lib/model/job-facts.h"

#include "lib/base/each.h"
#include "lib/base/hash.h"

void process_facts_free(void *facts)
{
    ProcessFacts *owned = facts;
    g_free(owned->bundle);
    g_free(owned->summary);
    g_clear_pointer(&owned->position.frames, g_array_unref);
    g_free(owned);
}

static int compare_rank_then_age(const void *a, const void *b)
{
    const ProcessFacts *first = *(ProcessFacts *const *)a;
    const ProcessFacts *second = *(ProcessFacts *const *)b;
    if (first->rank != second->rank)
        return first->rank - second->rank;
    return (first->time_us < second->time_us) - (first->time_us > second->time_us);
}

void process_facts_sort(GPtrArray *processes)
{
    g_ptr_array_sort(processes, compare_rank_then_age);
}

guint position_frame_hash(const void *item)
{
    const ReportFrame *frame = item;
    uint64_t hash = hash_mix(g_str_hash(frame->function ?: ""), (uint64_t)frame->line);
    return (guint)hash_mix(hash, g_str_hash(frame->offset ?: frame->file ?: frame->module ?: ""));
}

gboolean position_frame_equal(const void *a, const void *b)
{
    const ReportFrame *first = a;
    const ReportFrame *second = b;
    return g_strcmp0(first->function, second->function) == 0 &&
           g_strcmp0(first->module, second->module) == 0 &&
           g_strcmp0(first->file, second->file) == 0 &&
           g_strcmp0(first->offset, second->offset) == 0 && first->has_line == second->has_line &&
           first->line == second->line && first->is_python == second->is_python;
}

guint position_frames_hash(const void *frames)
{
    uint64_t hash = 0;
    FOR_EACH_VALUE(ReportFrame, frame, (const GArray *)frames)
        hash = hash_mix(hash, position_frame_hash(frame));
    return (guint)hash;
}

gboolean position_frames_equal(const void *a, const void *b)
{
    const GArray *first = a;
    const GArray *second = b;
    bool is_equal = first->len == second->len;
    for (guint i = 0; is_equal && i < first->len; i++)
        is_equal = position_frame_equal(&g_array_index(first, ReportFrame, i),
                                        &g_array_index(second, ReportFrame, i));
    return is_equal;
}
