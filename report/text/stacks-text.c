#include "report/text/stacks-text.h"

#include <math.h>
#include <string.h>

#include "lib/base/text.h"
#include "report/text/frame-text.h"

enum {
    MAX_NAME_COLUMN = 44,
    MAX_TIDS_SHOWN = 8
};

typedef struct {
    GPtrArray *threads;
    bool has_culprit;
    size_t first_index;
} ThreadGroup;

static void free_group(void *item)
{
    ThreadGroup *group = item;
    g_ptr_array_unref(group->threads);
    g_free(group);
}

char *thread_state_text(const json_t *thread)
{
    const char *call = json_get_text(json_object_get(thread, "syscall"), "name", nullptr);
    const char *in = call ? " in " : "";
    switch (*json_get_text(thread, "state", "?")) {
    case 'R':
        return g_strdup("running");
    case 'Z':
        return g_strdup("exited");
    case 'T':
        return g_strconcat("stopped", in, call, nullptr);
    case 't':
        return g_strconcat("stopped by its tracer", in, call, nullptr);
    case 'D':
        return g_strconcat("uninterruptible (D)", in, call, nullptr);
    default:
        return g_strconcat("asleep", in, call, nullptr);
    }
}

GHashTable *culprit_set_new(const json_t *culprits)
{
    GHashTable *set = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < json_array_size(culprits); i++)
        g_hash_table_add(set, GSIZE_TO_POINTER(json_get_int(json_array_get(culprits, i), "tid")));
    return set;
}

bool thread_is_culprit(const json_t *thread, GHashTable *culprits)
{
    return g_hash_table_contains(culprits, GSIZE_TO_POINTER(json_get_int(thread, "tid")));
}

/* Interned. */
static const char *get_frames_key(const json_t *frames, bool is_running)
{
    g_autoptr(GString) key = g_string_new(nullptr);
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        const char *address = json_get_text(frame, "address", "");
        if (json_object_get(frame, "python"))
            g_string_append_printf(key, "%s:%lld", json_get_text(frame, "file", ""),
                                   is_running ? 0 : json_get_int(frame, "line"));
        /* Running threads are alike wherever in the function each was caught. */
        g_string_append(key, is_running ? json_get_text(frame, "function", address) : address);
    }
    return g_intern_string(key->str);
}

/* `key_cache` has the keys of sleeping threads' arrays of frames, which are often shared. */
static char *format_group_key(GHashTable *key_cache, const json_t *thread, bool is_culprit)
{
    g_autofree char *state = thread_state_text(thread);
    json_t *frames = json_object_get(thread, "frames");
    bool is_running = g_str_equal(state, "running");
    const char *key =
        is_running ? get_frames_key(frames, true) : g_hash_table_lookup(key_cache, frames);
    if (!key)
        g_hash_table_insert(key_cache, frames, (char *)(key = get_frames_key(frames, false)));
    return g_strdup_printf("%s %d %p", state, is_culprit, key);
}

static int compare_groups(const void *a, const void *b)
{
    const ThreadGroup *first = *(ThreadGroup *const *)a;
    const ThreadGroup *second = *(ThreadGroup *const *)b;
    if (first->has_culprit != second->has_culprit)
        return second->has_culprit - first->has_culprit;
    if ((first->first_index == 0) != (second->first_index == 0))
        return first->first_index == 0 ? -1 : 1;
    return (int)first->threads->len - (int)second->threads->len;
}

static GPtrArray *group_threads(const json_t *threads, const json_t *culprits)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GHashTable) culprit_tids = culprit_set_new(culprits);
    g_autoptr(GHashTable) key_cache = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < json_array_size(threads); i++) {
        json_t *thread = json_array_get(threads, i);
        bool is_culprit = thread_is_culprit(thread, culprit_tids);
        g_autofree char *key = format_group_key(key_cache, thread, is_culprit);
        ThreadGroup *group = g_hash_table_lookup(by_key, key);
        if (!group) {
            group = g_new(ThreadGroup, 1);
            *group = (ThreadGroup){g_ptr_array_new(), is_culprit, i};
            g_hash_table_insert(by_key, g_steal_pointer(&key), group);
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group->threads, thread);
    }
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}

/* In quotes: "llvmpipe-*" for llvmpipe-0 and llvmpipe-1. */
static char *format_common_name(const GPtrArray *threads)
{
    const char *first = json_get_text(threads->pdata[0], "name", "");
    size_t length = strlen(first);
    bool all_equal = true;
    for (guint i = 1; i < threads->len; i++) {
        const char *name = json_get_text(threads->pdata[i], "name", "");
        all_equal = all_equal && g_str_equal(name, first);
        while (strncmp(name, first, length) != 0)
            length--;
    }
    if (length == 0 && !all_equal)
        return g_strdup_printf("\"%s\" and others", first);
    return g_strdup_printf("\"%.*s%s\"", (int)length, first, all_equal ? "" : "*");
}

static void append_heading(GString *out, const GPtrArray *threads)
{
    g_autoptr(GString) tids = g_string_new(nullptr);
    double cpu = 0;
    for (guint i = 0; i < threads->len; i++) {
        cpu += fmax(json_get_measure(threads->pdata[i], "cpu_percent"), 0);
        if (i < MAX_TIDS_SHOWN)
            g_string_append_printf(tids, "%s%lld", i ? ", " : "",
                                   json_get_int(threads->pdata[i], "tid"));
    }
    g_autofree char *name = format_common_name(threads);
    g_autofree char *state = thread_state_text(threads->pdata[0]);
    g_autofree char *load = cpu >= 1 ? g_strdup_printf(", %.0f%% CPU", cpu) : g_strdup("");
    if (threads->len == 1)
        text_line(out, "Thread %s %s   %s%s", tids->str, name, state, load);
    else
        text_line(out, "%u threads %s   %s%s   (%s%s)", threads->len, name, state, load, tids->str,
                  threads->len > MAX_TIDS_SHOWN ? ", ..." : "");
}

static json_t *filter_plumbing(const json_t *frames)
{
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(frames); i++)
        if (!json_object_get(json_array_get(frames, i), "plumbing"))
            json_array_append(shown, json_array_get(frames, i));
    return shown;
}

static void append_frames(GString *out, const json_t *all)
{
    g_autoptr(json_t) frames = filter_plumbing(all);
    size_t count = json_array_size(frames);
    int width = 0;
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name =
            frame_format_json(json_array_get(frames, i), FRAME_STYLE_STACK_NAME);
        width = MAX(width, (int)MIN(strlen(name), MAX_NAME_COLUMN));
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *frame = json_array_get(frames, i);
        const ReportFrame view = frame_from_json(frame);
        g_autofree char *name = frame_format(&view, FRAME_STYLE_STACK_NAME);
        g_autofree char *location = frame_format(&view, FRAME_STYLE_STACK_LOCATION);
        text_line(out, "  #%-2zu %-*s  %s%s", i, width, name, location,
                  view.is_guessed ? "  (by search)" : "");

        size_t repeat_count = 0;
        while (json_equal(frame, json_array_get(frames, i + repeat_count + 1)))
            repeat_count++;
        if (repeat_count > 2) {
            text_line(out, "      ... and %zu more of the same", repeat_count);
            i += repeat_count;
        }
    }
}

static void append_hot_spots(GString *out, const json_t *spots)
{
    g_autoptr(GString) line = g_string_new("sampled in: ");
    for (size_t i = 0; i < json_array_size(spots); i++) {
        const json_t *spot = json_array_get(spots, i);
        g_autofree char *name = frame_format_json(spot, FRAME_STYLE_HOT_SPOT);
        g_string_append_printf(line, "%s%s (%lld)", i ? ", " : "", name,
                               json_get_int(spot, "samples"));
    }
    if (json_array_size(spots) > 0)
        text_paragraph(out, 2, line->str);
}

static void append_group(GString *out, const ThreadGroup *group)
{
    const json_t *thread = group->threads->pdata[0];
    g_string_append_c(out, '\n');
    append_heading(out, group->threads);

    /* An ordinary sleep's kernel stack says no more than its system call does. */
    const json_t *kernel = json_object_get(thread, "kernel_frames");
    if (json_array_size(kernel) > 0 &&
        (group->has_culprit || g_str_equal(json_get_text(thread, "state", ""), "D"))) {
        g_autofree char *names = json_join(kernel, "function", " < ");
        g_autofree char *line = g_strconcat("in the kernel: ", names, nullptr);
        text_paragraph(out, 2, line);
    }
    append_hot_spots(out, json_object_get(thread, "hot_spots"));
    append_frames(out, json_object_get(thread, "frames"));
    if (json_is_false(json_object_get(thread, "complete")))
        text_line(out, "      ... the stack could not be followed further");
}

void stacks_text(GString *out, const json_t *threads, const json_t *culprits)
{
    g_autoptr(GPtrArray) groups = group_threads(threads, culprits);
    for (guint i = 0; i < groups->len; i++)
        append_group(out, groups->pdata[i]);
}
