
#include "cli/common/output.h"
#include "cli/common/service.h"
#include "cli/common/stored.h"
#include "cli/common/target.h"
#include "cli/common/terminal.h"
#include "cli/status-table.h"
#include "cli/verbs.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"

static char *describe_without_daemon(pid_t pid, GError **error)
{
    g_autofree char *program = daemon_path();
    g_autofree char *option = g_strdup_printf("--describe=%d", pid);
    char *output = nullptr;
    (void)g_spawn_sync(nullptr, (char *[]){program, option, nullptr}, nullptr, G_SPAWN_DEFAULT,
                       nullptr, nullptr, &output, nullptr, nullptr, error);
    return output;
}

static json_t *find_newest_bundle(const GArray *files, json_int_t pid)
{
    g_autofree char *part = g_strdup_printf("-%lld-", pid);
    FOR_EACH_VALUE(StoredFile, file, files) {
        g_autoptr(json_t) summary =
            strstr(text_basename(file->path), part) ? store_summary(file->path) : nullptr;
        if (json_get_int(summary, "pid") == pid && store_process_is_alive(summary))
            return json_text(file->path);
    }
    return json_null();
}

static void add_newest_bundles(json_t *clients)
{
    size_t i;
    json_t *client;
    g_autoptr(GString) pids = g_string_new("0");
    json_array_foreach(clients, i, client)
        g_string_append_printf(pids, "|%lld", json_get_int(client, "pid"));
    g_autoptr(GArray) files = stored_bundles_of(pids->str);
    json_array_foreach(clients, i, client)
        json_object_set_new(client, "bundle",
                            find_newest_bundle(files, json_get_int(client, "pid")));
}

static json_t *read_status(pid_t pid, GError **error)
{
    json_t *status = service_describe(pid);
    g_autofree char *output = status ? nullptr : describe_without_daemon(pid, error);
    if (!status && !output)
        return nullptr;
    status = status ?: json_loads(output, 0, nullptr);
    if (status)
        add_newest_bundles(json_object_get(status, "clients"));
    else
        fail(error, "hangwatchd gave no status");
    return status;
}

static GString *format_table(const json_t *status, pid_t pid)
{
    g_auto(StatusTable) table = status_table_parse(status);
    GString *text = status_table_format(&table, pid);
    terminal_colour(text);
    return text;
}

bool verb_status(const Arguments *arguments, GError **error)
{
    pid_t pid = arguments->target ? target_resolve(arguments->target, error) : 0;
    if (arguments->target && !pid)
        return false;
    for (;; g_usleep(G_USEC_PER_SEC)) {
        g_autoptr(json_t) status = read_status(pid, error);
        if (!status)
            return false;
        /* The daemon's JSON is passed on whole, since it may be newer than this program. */
        GString *text =
            arguments->json ? json_format(status, !arguments->watch) : format_table(status, pid);
        /* Erasing only what is left over spares a slow link the flicker. */
        if (arguments->watch && !arguments->json && isatty(STDOUT_FILENO)) {
            g_string_replace(text, "\n", "\033[K\n", 0);
            g_string_append(g_string_prepend(text, "\033[H"), "\033[J");
        }
        if (!output_text(text, error) || !arguments->watch)
            return !*error;
    }
}
