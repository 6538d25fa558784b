#include <unistd.h>

#include "cli/common/output.h"
#include "cli/common/stored.h"
#include "cli/verbs.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

static json_t *serialize_entry(json_t *summary)
{
    static const char *const keys[] = {"bundle", "pid", "name", "kind", "time", "summary"};
    json_t *entry = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        json_object_set(entry, keys[i], json_object_get(summary, keys[i]) ?: json_null());
    json_object_set_new(entry, "outcome", json_string(store_outcome(summary)));
    return entry;
}

static char *format_local_time(const json_t *summary)
{
    g_autoptr(GDateTime) utc =
        g_date_time_new_from_iso8601(json_get_text(summary, "time", ""), nullptr);
    g_autoptr(GDateTime) local = utc ? g_date_time_to_local(utc) : nullptr;
    return local ? g_date_time_format(local, "%F %T") : g_strdup("?");
}

static int compare_time(const void *a, const void *b)
{
    json_int_t first = json_get_int(*(json_t *const *)a, "time_us");
    json_int_t second = json_get_int(*(json_t *const *)b, "time_us");
    return (first > second) - (first < second);
}

static GPtrArray *read_sorted_summaries(void)
{
    GPtrArray *summaries = g_ptr_array_new_with_free_func(json_release);
    g_autoptr(GArray) files = stored_bundles();
    FOR_EACH_VALUE(StoredFile, file, files) {
        json_t *summary = stored_read_summary(file);
        if (summary)
            g_ptr_array_add(summaries, summary);
    }
    g_ptr_array_sort(summaries, compare_time);
    return summaries;
}

bool verb_list(const Arguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) summaries = read_sorted_summaries();
    if (arguments->json) {
        g_autoptr(json_t) entries = json_array();
        FOR_EACH(json_t, summary, summaries)
            json_array_append_new(entries, serialize_entry(summary));
        return output_json(entries, error);
    }
    if (summaries->len == 0) {
        complain("no bundles yet; 'hangwatch dump PID' makes one");
        return true;
    }
    GString *text = g_string_new(nullptr);
    /* A script needs one line for each bundle, and a terminal needs short lines. */
    bool is_wrapped = isatty(STDOUT_FILENO);
    text_line(text, "%-19s  %7s  %-15s  %-12s  %s", "TIME", "PID", "NAME", "KIND",
              is_wrapped ? "OUTCOME" : "OUTCOME    SUMMARY");
    FOR_EACH(json_t, summary, summaries) {
        g_autofree char *time = format_local_time(summary);
        const char *sentence = json_get_text(summary, "summary", "");
        text_line(text, "%-19s  %7lld  %-15s  %-12s  %-9s  %s", time, json_get_int(summary, "pid"),
                  json_get_text(summary, "name", "?"), json_get_text(summary, "kind", "?"),
                  store_outcome(summary), is_wrapped ? "" : sentence);
        if (is_wrapped)
            text_paragraph(text, 4, sentence);
    }
    return output_paged(text, error);
}
