#include "report/job/tree-json.h"

#include "lib/base/each.h"
#include "lib/model/job-diagnosis.h"
#include "report/job/rank-ranges.h"

/* NULL beyond the end of the stack. */
static ReportFrame *get_frame(const RankGroup *group, guint depth)
{
    const GArray *frames = group->position.frames;
    return depth < frames->len ? &g_array_index(frames, ReportFrame, depth) : nullptr;
}

/* NULL unless all of `groups` have the same frame at `depth`. */
static const ReportFrame *get_common_frame(const GPtrArray *groups, guint depth)
{
    const ReportFrame *first = get_frame(groups->pdata[0], depth);
    FOR_EACH(RankGroup, group, groups)
        if (!get_frame(group, depth) || !position_frame_equal(first, get_frame(group, depth)))
            return nullptr;
    return first;
}

/* Arrays of the groups that have the same frame at `depth`. A group that has none is alone. */
static GPtrArray *partition_groups(const GPtrArray *groups, guint depth)
{
    GPtrArray *parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_frame = g_hash_table_new(position_frame_hash, position_frame_equal);
    FOR_EACH(RankGroup, group, groups) {
        ReportFrame *frame = get_frame(group, depth);
        GPtrArray *part = frame ? g_hash_table_lookup(by_frame, frame) : nullptr;
        if (!part)
            g_ptr_array_add(parts, part = g_ptr_array_new());
        if (frame)
            g_hash_table_insert(by_frame, frame, part);
        g_ptr_array_add(part, group);
    }
    return parts;
}

static json_t *serialize_frame(const ReportFrame *frame)
{
    return json_pack("{ss? ss? ss? so? ss* so*}", "function", frame->function, "module",
                     frame->module, "file", frame->file, "line",
                     frame->has_line ? json_integer(frame->line) : nullptr, "offset", frame->offset,
                     "python", frame->is_python ? json_true() : nullptr);
}

static json_t *serialize_branches(const GPtrArray *groups, guint depth);

static json_t *serialize_branch(const GPtrArray *groups, guint depth)
{
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    bool is_outlier = true;
    FOR_EACH(RankGroup, group, groups) {
        g_ptr_array_extend(ranks, group->ranks, nullptr, nullptr);
        is_outlier = is_outlier && group->is_outlier;
    }
    process_facts_sort(ranks);
    json_t *frames = json_array();
    for (const ReportFrame *frame; (frame = get_common_frame(groups, depth)); depth++)
        json_array_append_new(frames, serialize_frame(frame));
    return json_pack("{so si sb so so}", "ranks", json_text_take(ranks_format_ranges(ranks)),
                     "count", (int)ranks->len, "odd", is_outlier, "frames", frames, "branches",
                     groups->len > 1 ? serialize_branches(groups, depth) : json_array());
}

static json_t *serialize_branches(const GPtrArray *groups, guint depth)
{
    json_t *branches = json_array();
    g_autoptr(GPtrArray) parts = partition_groups(groups, depth);
    FOR_EACH(GPtrArray, part, parts)
        json_array_append_new(branches, serialize_branch(part, depth));
    return branches;
}

json_t *job_tree_to_json(const GPtrArray *groups)
{
    return serialize_branches(groups, 0);
}
