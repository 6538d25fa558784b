#include "cli/common/stored.h"

#include "cli/input/input.h"
#include "lib/base/error.h"
#include "report/raw-report.h"

/* Listing does not search larger archives that are not in the format written here. */
static constexpr double MAX_SEARCHED_SIZE = 64 << 20;

static GArray *find(const char *pattern)
{
    g_autofree char *own = store_directory(false);
    g_autofree char *daemons = store_directory(true);
    return store_files(
        (const char *[]){own, g_str_equal(own, daemons) ? nullptr : daemons, nullptr}, pattern);
}

GArray *stored_bundles(void)
{
    return find("^[^.]");
}

GArray *stored_bundles_of(const char *pids)
{
    g_autofree char *pattern = g_strdup_printf("-(%s)-[0-9]{8}T.*\\.tar\\.zst$", pids);
    return find(pattern);
}

static json_t *summarize_report(const json_t *report, const char *path)
{
    const json_t *process = json_object_get(report, "process");
    const json_t *verdict = json_object_get(report, "verdict");
    return json_pack("{so sO? sO? sO? sO? sO? sI}", "bundle", json_text(path), "pid",
                     json_object_get(process, "pid"), "name", json_object_get(process, "name"),
                     "kind", json_object_get(verdict, "kind"), "summary",
                     json_object_get(verdict, "summary"), "time", json_object_get(report, "time"),
                     "time_us", (json_int_t)report_get_time_us(report));
}

json_t *stored_read_summary(const StoredFile *file)
{
    json_t *summary = store_summary(file->path);
    /* Another user's file does not get to choose the parser that runs. */
    if (summary || file->owner != geteuid() || file->size > MAX_SEARCHED_SIZE)
        return summary;
    g_autoptr(json_t) report = input_read_report(file->path, nullptr, nullptr);
    return report ? summarize_report(report, file->path) : nullptr;
}

StoreRequest stored_make_request(const char *directory, bool has_quota)
{
    StoreRequest request = {.directory = directory, .owner = geteuid()};
    if (!has_quota)
        return request;
    g_autoptr(GError) error = nullptr;
    g_autoptr(Config) config = config_load(config_default_path(), &error);
    if (config)
        request.limits = config->store;
    else
        complain("%s; no quota is applied", error->message);
    return request;
}
