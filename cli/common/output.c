#include "cli/common/output.h"

#include <stdio.h>
#include <sys/stat.h>

#include "cli/common/output-file.h"
#include "cli/common/terminal.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "report/bundle.h"
#include "report/text/report-text.h"

bool output_bytes(const char *bytes, size_t size, GError **error)
{
    progress_clear();
    return (fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0) ||
           fail_errno(error, "cannot write to standard output");
}

bool output_text(GString *text, GError **error)
{
    g_autoptr(GString) owned = text;
    return output_bytes(owned->str, owned->len, error);
}

bool output_paged(GString *text, GError **error)
{
    g_autoptr(GString) owned = text;
    progress_clear();
    terminal_colour(owned);
    return terminal_page(owned) || output_bytes(owned->str, owned->len, error);
}

bool output_page(const char *path, GString *page, const char *const *input_paths, GError **error)
{
    g_autoptr(GString) owned = page;
    progress_clear();
    if (g_str_equal(path, "-"))
        return output_bytes(owned->str, owned->len, error);
    if (!output_file_write_page(path, owned, input_paths, error))
        return false;
    complain("wrote %s", path);
    return true;
}

bool output_json(const json_t *json, GError **error)
{
    return output_text(json_format(json, true), error);
}

static GString *with_path(GString *text, int fd, const char *path)
{
    struct stat file;
    g_string_append_c(text, '\n');
    if (path && fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
        text_line(text, "Bundle: %s (%lld kB)", path, ((long long)file.st_size + 999) / 1000);
    else if (path)
        text_line(text, "Bundle: %s", path);
    return text;
}

json_t *report_of_bundle(int fd, const char *path, GError **error)
{
    json_t *report = bundle_read_json(fd, BUNDLE_REPORT, error);
    if (!report)
        g_prefix_error(error, "%s: ", path);
    json_object_set_new(report, "bundle", json_text(path));
    return report;
}

GString *report_printed(const json_t *report, int fd, bool as_json)
{
    return as_json ? json_format(report, true)
                   : with_path(report_text(report), fd, json_get_text(report, "bundle", nullptr));
}

bool output_own_bundle(int fd, const char *path, bool as_json, GError **error)
{
    if (as_json) {
        g_autoptr(json_t) report = report_of_bundle(fd, path, error);
        return report && output_json(report, error);
    }
    GString *text = bundle_read_text(fd, BUNDLE_TEXT, error);
    return text && output_paged(with_path(text, fd, path), error);
}
