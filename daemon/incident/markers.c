#include "daemon/incident/markers.h"

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "report/store.h"

#define PREFIX ".incident-"
static constexpr double MARKER_EXPIRY_SECONDS = 30;

static char *get_marker_path(const Daemon *daemon, pid_t pid)
{
    return g_strdup_printf("%s/" PREFIX "%d", daemon->store, pid);
}

void markers_load(Daemon *daemon)
{
    g_autoptr(GArray) files = store_files((const char *[]){daemon->store, nullptr}, "^\\" PREFIX);
    daemon->markers_due = monotonic_seconds() + MARKER_EXPIRY_SECONDS;
    FOR_EACH_VALUE(StoredFile, file, files) {
        g_autoptr(json_t) marker =
            file->owner == geteuid() ? json_load_file(file->path, 0, nullptr) : nullptr;
        const json_t *summary = json_object_get(marker, "summary");
        pid_t pid = (pid_t)json_get_int(summary, "pid");
        if (!store_process_is_alive(summary))
            (void)unlink(file->path);
        else if (daemon->runner < 0 && discovery_covers(daemon->process_table.discovery, pid))
            g_hash_table_insert(daemon->markers, GINT_TO_POINTER(pid), g_steal_pointer(&marker));
    }
}

void marker_write(const Incident *incident)
{
    if (incident->daemon->runner >= 0)
        return;
    g_autofree char *path = get_marker_path(incident->daemon, incident->pid);
    g_autoptr(json_t) marker =
        json_pack("{so sO? sI}", "bundle", json_text(incident->bundle), "summary",
                  incident->summary, "place", (json_int_t)incident->diagnosis.location_hash);
    g_autoptr(GString) text = json_format(marker, false);
    /* It need not outlast a boot, so it is not synced. */
    (void)unlink(path);
    (void)g_file_set_contents_full(
        path, text->str, (gssize)text->len,
        G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, nullptr);
}

void marker_remove(const Daemon *daemon, pid_t pid)
{
    g_autofree char *path = get_marker_path(daemon, pid);
    if (daemon->runner < 0)
        (void)unlink(path);
}

bool marker_exists(const Daemon *daemon, const DiagnosisSummary *diagnosis)
{
    const json_t *marker =
        g_hash_table_lookup(daemon->markers, GINT_TO_POINTER(diagnosis->filed_under));
    return marker && (uint64_t)json_get_int(marker, "place") == diagnosis->location_hash &&
           store_process_is_alive(json_object_get(marker, "summary"));
}

json_t *marker_take(Daemon *daemon, pid_t pid)
{
    void *marker = nullptr;
    g_hash_table_steal_extended(daemon->markers, GINT_TO_POINTER(pid), nullptr, &marker);
    return marker;
}

static gboolean expire_marker(void *pid, void *, void *data)
{
    const Daemon *daemon = data;
    if (!g_hash_table_contains(daemon->incidents, pid))
        marker_remove(daemon, GPOINTER_TO_INT(pid));
    return TRUE;
}

void markers_expire(Daemon *daemon, double now)
{
    if (now >= daemon->markers_due)
        g_hash_table_foreach_remove(daemon->markers, expire_marker, daemon);
}
