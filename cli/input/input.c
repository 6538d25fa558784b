#include "cli/input/input.h"

#include "cli/input/files.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "report/bundle.h"

typedef struct {
    json_t *report;
    char *name, *other_name; /* The first bundle, and the first that differs from it. */
    GPtrArray *skipped_names, *skip_reasons;
} Selection;

static void clear_selection(Selection *selection)
{
    json_decref(selection->report);
    g_free(selection->name);
    g_free(selection->other_name);
    g_ptr_array_unref(selection->skipped_names);
    g_ptr_array_unref(selection->skip_reasons);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Selection, clear_selection)

static void record_skip(void *data, const char *name, const char *reason)
{
    Selection *selection = data;
    g_ptr_array_add(selection->skipped_names, g_strdup(name));
    g_ptr_array_add(selection->skip_reasons, g_strdup(reason));
}

static bool is_same_capture(const json_t *first, const json_t *second)
{
    static const char *const keys[] = {"time", "process", "system"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const json_t *a = json_object_get(first, keys[i]);
        const json_t *b = json_object_get(second, keys[i]);
        if (a != b && !json_equal(a, b))
            return false;
    }
    return true;
}

static void select_report(void *data, const char *name, const RawReport *report)
{
    Selection *selection = data;
    if (selection->report) {
        if (!selection->other_name && !is_same_capture(selection->report, report->heading))
            selection->other_name = g_strdup(name);
    } else if ((selection->report = json_span_parse_sharing(report->text, "threads"))) {
        selection->name = g_strdup(name);
    } else {
        record_skip(selection, name, "a damaged bundle: its JSON is malformed");
    }
}

static int rate_bundle_name(const char *name)
{
    return g_str_has_suffix(name, "/" BUNDLE_REPORT) ? 2 : g_str_has_suffix(name, ".zst");
}

/* Reports the file that is named most like a bundle, and of equals the last: an archive's own error
 * follows those of its members. */
static void fail_without_report(const Selection *selection, const char *path, GError **error)
{
    const GPtrArray *names = selection->skipped_names;
    if (names->len == 0) {
        fail(error, "%s: not a hangwatch bundle: it has no " BUNDLE_REPORT, path);
        return;
    }
    guint index = 0;
    for (guint i = 1; i < names->len; i++)
        if (rate_bundle_name(names->pdata[i]) >= rate_bundle_name(names->pdata[index]))
            index = i;
    const char *name = names->pdata[index];
    fail(error, "%s: %s%s", g_str_equal(name, STDIN_PATH) ? "standard input" : name,
         (const char *)selection->skip_reasons->pdata[index],
         names->len > 1 ? "; no other file there holds a report" : "");
}

json_t *input_read_report(const char *path, void (*on_skip)(const char *name, const char *reason),
                          GError **error)
{
    g_autoptr(GArray) files = input_files_new();
    if (!input_files_add(files, path, error))
        return nullptr;
    g_auto(Selection) selection = {.skipped_names = g_ptr_array_new_with_free_func(g_free),
                                   .skip_reasons = g_ptr_array_new_with_free_func(g_free)};
    FOR_EACH_VALUE(InputFile, file, files)
        if (!selection.other_name)
            input_file_scan(file, &(InputVisitor){select_report, record_skip, &selection});
    if (!selection.report) {
        fail_without_report(&selection, path, error);
        return nullptr;
    }
    if (selection.other_name) {
        fail(error,
             "%s holds several bundles, such as %s and %s; name one, or use 'hangwatch merge'",
             path, selection.name, selection.other_name);
        return nullptr;
    }
    for (guint i = 0; on_skip && i < selection.skipped_names->len; i++)
        on_skip(selection.skipped_names->pdata[i], selection.skip_reasons->pdata[i]);
    return g_steal_pointer(&selection.report);
}
