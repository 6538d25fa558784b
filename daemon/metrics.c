#include "daemon/metrics.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/status.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

static constexpr double REFRESH_SECONDS = 15;

/* NULL if there is to be none. The private daemon of `run` must not replace the system's file. */
static char *get_metrics_path(const Daemon *daemon)
{
    const char *directory = daemon->process_table.config->textfile_directory;
    return directory && daemon->runner < 0 ? g_build_filename(directory, "hangwatch.prom", nullptr)
                                           : nullptr;
}

static void declare_metric(GString *out, const char *name, const char *type, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void append_gauge(GString *out, const char *name, const char *help, long long value)
{
    declare_metric(out, name, "gauge", help);
    g_string_append_printf(out, "%s %lld\n", name, value);
}

static void append_label(GString *out, const char *name, const char *value)
{
    if (!value)
        return;
    g_autoptr(GString) safe = g_string_new(nullptr);
    text_line(safe, "%s", value);
    g_string_replace(safe, "\\", "\\\\", 0);
    g_string_replace(safe, "\"", "\\\"", 0);
    g_string_append_printf(out, ",%s=\"%s\"", name, g_strchomp(safe->str));
}

static void append_incident(GString *out, const IncidentStatus *incident)
{
    g_string_append_printf(out, "hangwatch_hung_process{pid=\"%d\"", incident->pid);
    append_label(out, "name", incident->name);
    append_label(out, "kind", verdict_kind_name(incident->kind));
    append_label(out, "slurm_job", incident->slurm_job);
    /* Prometheus gives "pod" to the exporter's own. */
    append_label(out, "client_pod", incident->pod);
    if (incident->has_rank)
        g_string_append_printf(out, ",rank=\"%lld\"", incident->rank);
    g_string_append(out, "} 1\n");
}

static GString *format_metrics(const StatusTotals *totals)
{
    GString *out = g_string_new(nullptr);
    append_gauge(out, "hangwatch_clients", "Processes that are watched.", totals->client_count);
    append_gauge(out, "hangwatch_bpf_loaded", "Whether the BPF probes are loaded.",
                 totals->probes.is_loaded);
    append_gauge(out, "hangwatch_updated_timestamp_seconds", "When the daemon wrote these metrics.",
                 g_get_real_time() / G_USEC_PER_SEC);

    declare_metric(out, "hangwatch_incidents_total", "counter",
                   "Hangs saved since the daemon started.");
    for (VerdictKind kind = 0; kind < VERDICT_KINDS; kind++)
        if (verdict_is_hang(kind))
            g_string_append_printf(out, "hangwatch_incidents_total{kind=\"%s\"} %u\n",
                                   verdict_kind_name(kind), totals->saved_counts[kind]);

    declare_metric(out, "hangwatch_hung_process", "gauge", "A process that is hung now.");
    FOR_EACH_VALUE(IncidentStatus, incident, totals->incidents)
        append_incident(out, incident);
    return out;
}

/* Not g_file_set_contents: its fsync would stall the event loop behind a busy disk. */
static bool replace_file(const char *path, const GString *text, GError **error)
{
    g_autofree char *partial = g_strconcat(path, ".XXXXXX", nullptr);
    auto_fd int fd = g_mkstemp_full(partial, O_WRONLY | O_CLOEXEC, 0644);
    if (fd >= 0 && fchmod(fd, 0644) == 0 && write(fd, text->str, text->len) == (ssize_t)text->len &&
        rename(partial, path) == 0)
        return true;
    fail_errno(error, "cannot write %s (check textfile-folder in [metrics])", path);
    if (fd >= 0)
        (void)unlink(partial);
    return false;
}

static bool write_metrics(Daemon *daemon, double now, GError **error)
{
    daemon->metrics_due = now + REFRESH_SECONDS;
    g_autofree char *path = get_metrics_path(daemon);
    if (!path)
        return true;
    g_auto(StatusTotals) totals = status_collect_totals(daemon);
    g_autoptr(GString) text = format_metrics(&totals);
    return replace_file(path, text, error);
}

bool metrics_start(Daemon *daemon, GError **error)
{
    return write_metrics(daemon, monotonic_seconds(), error);
}

void metrics_refresh(Daemon *daemon, double now)
{
    if (now < daemon->metrics_due)
        return;
    g_autoptr(GError) error = nullptr;
    if (!write_metrics(daemon, now, &error) && !daemon->metrics_are_failing)
        complain("%s", error->message);
    daemon->metrics_are_failing = error != nullptr;
}

void metrics_stop(const Daemon *daemon)
{
    g_autofree char *path = get_metrics_path(daemon);
    if (path)
        (void)unlink(path);
}
