#include <fcntl.h>
#include <string.h>

#include "cli/common/output.h"
#include "cli/common/stored.h"
#include "cli/common/target.h"
#include "cli/input/files.h"
#include "cli/input/input.h"
#include "cli/show/symbolize.h"
#include "cli/verbs.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "report/html/page.h"
#include "report/markdown.h"

static bool matches_target(const json_t *summary, const char *target)
{
    g_autofree char *pid = g_strdup_printf("%lld", json_get_int(summary, "pid"));
    return !target || g_str_equal(target, pid) ||
           target_names(target, json_get_text(summary, "name", ""));
}

static char *find_bundle(const char *target, GError **error)
{
    if (g_strcmp0(target, STDIN_PATH) == 0)
        return g_strdup(target);
    /* A program's own file may well be in the current directory, under the name of its process. */
    bool is_file = target && g_file_test(target, G_FILE_TEST_EXISTS);
    if (target && (strchr(target, '/') || (is_file && g_str_has_suffix(target, ".zst"))))
        return g_canonicalize_filename(target, nullptr);
    g_autoptr(GArray) files = stored_bundles();
    FOR_EACH_VALUE(StoredFile, file, files) {
        g_autoptr(json_t) summary = stored_read_summary(file);
        if (summary && (matches_target(summary, target) ||
                        (!is_file && g_str_equal(target, text_basename(file->path)))))
            return g_strdup(file->path);
    }
    if (is_file)
        return g_canonicalize_filename(target, nullptr);
    if (target)
        fail(error, "no bundle for '%s'; 'hangwatch list' shows those that there are", target);
    else
        fail(error, "no bundles yet; 'hangwatch dump PID' makes one");
    return nullptr;
}

static void warn_skipped(const char *name, const char *reason)
{
    complain("skipped %s: %s", name, reason);
}

bool verb_show(const Arguments *arguments, GError **error)
{
    g_autofree char *path = find_bundle(arguments->target, error);
    if (!path)
        return false;
    g_autoptr(json_t) saved = input_read_report(path, warn_skipped, error);
    json_object_set_new(saved, "bundle", json_text(g_str_equal(path, STDIN_PATH) ? nullptr : path));
    g_autoptr(json_t) report =
        saved && arguments->symbolize ? symbolize_report(saved, error) : json_incref(saved);
    if (!report || (arguments->html && !output_page(arguments->html, page_render_report(report),
                                                    (const char *[]){path, nullptr}, error)))
        return false;
    if (arguments->json)
        return output_json(report, error);
    if (arguments->markdown)
        return output_text(markdown_text(report), error);
    auto_fd int fd = open(path, O_PATH | O_CLOEXEC);
    return arguments->html || output_paged(report_printed(report, fd, false), error);
}
