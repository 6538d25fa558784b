#include "daemon/incident/incidents.h"

#include "daemon/bus.h"
#include "daemon/incident/actions.h"
#include "daemon/incident/markers.h"
#include "daemon/journal.h"
#include "daemon/runner.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/procfs/proc.h"
#include "report/bundle.h"
#include "report/store.h"

static constexpr unsigned MAX_LOCATIONS = 4096;

static bool shares_wedge(uint32_t first, uint32_t second)
{
    return first && second &&
           (first == second || first == WEDGE_IN_ANY_DRIVER || second == WEDGE_IN_ANY_DRIVER);
}

/* A pool's forked workers inherit the same fault. Orphans share only their new parent. */
static bool are_stuck_siblings(const DiagnosisSummary *first, const DiagnosisSummary *second)
{
    return first->fork_parent > 1 && first->fork_parent == second->fork_parent &&
           first->location_hash == second->location_hash && first->kind == second->kind;
}

Incident *incident_find(const Daemon *daemon, const DiagnosisSummary *diagnosis,
                        const Incident *excluded)
{
    Incident *incident =
        g_hash_table_lookup(daemon->incidents, GINT_TO_POINTER(diagnosis->filed_under));
    if (incident && incident != excluded)
        return incident;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, daemon->incidents);
    while (g_hash_table_iter_next(&iterator, nullptr, (void **)&incident))
        if (incident != excluded && (shares_wedge(incident->diagnosis.wedge, diagnosis->wedge) ||
                                     are_stuck_siblings(&incident->diagnosis, diagnosis)))
            return incident;
    return nullptr;
}

Incident *incident_join(Daemon *daemon, const DiagnosisSummary *diagnosis)
{
    Incident *incident = incident_find(daemon, diagnosis, nullptr);
    if (!incident) {
        incident = g_new0(Incident, 1);
        *incident =
            (Incident){.daemon = daemon, .pid = diagnosis->filed_under, .diagnosis = *diagnosis};
        (void)proc_read_stat(incident->pid, &incident->stat);
        /* Its name has been checked against the process's title, and the one just read has not. */
        const MonitoredProcess *monitored =
            process_table_find(&daemon->process_table, incident->pid);
        if (monitored)
            g_strlcpy(incident->stat.name, monitored->name, sizeof(incident->stat.name));
        g_hash_table_insert(daemon->incidents, GINT_TO_POINTER(incident->pid), incident);
    }
    incident->client_count++;
    return incident;
}

unsigned incident_count_recoveries(const Daemon *daemon, uint64_t location_hash)
{
    return GPOINTER_TO_UINT(
        g_hash_table_lookup(daemon->recoveries, GSIZE_TO_POINTER(location_hash)));
}

static void note_recovery(const Incident *incident)
{
    Daemon *daemon = incident->daemon;
    uint64_t location_hash = incident->diagnosis.location_hash;
    store_mark_recovered(incident->bundle);
    complain("%s (pid %d) has recovered", incident->stat.name, incident->pid);
    if (g_hash_table_size(daemon->recoveries) < MAX_LOCATIONS)
        g_hash_table_insert(daemon->recoveries, GSIZE_TO_POINTER(location_hash),
                            GUINT_TO_POINTER(incident_count_recoveries(daemon, location_hash) + 1));
}

void incident_leave(Incident *incident, bool has_recovered)
{
    if (--incident->client_count > 0)
        return;
    if (has_recovered && incident->bundle &&
        proc_is_alive(incident->pid, incident->stat.start_ticks))
        note_recovery(incident);
    if (incident->bundle && !incident->daemon->is_stopping)
        marker_remove(incident->daemon, incident->pid);
    g_hash_table_remove(incident->daemon->incidents, GINT_TO_POINTER(incident->pid));
    incident->daemon->metrics_due = 0;
    json_decref(incident->summary);
    g_free(incident->bundle);
    g_free(incident);
}

static void use_name_from_summary(Incident *incident)
{
    const char *name = json_get_text(incident->summary, "name", nullptr);
    if (name)
        g_strlcpy(incident->stat.name, name, sizeof(incident->stat.name));
}

void incident_resume(Incident *incident, const json_t *marker)
{
    incident->bundle = g_strdup(json_get_text(marker, "bundle", ""));
    incident->summary = json_incref(json_object_get(marker, "summary"));
    use_name_from_summary(incident);
    incident->reported_at = monotonic_seconds();
    incident->daemon->metrics_due = 0;
}

void incident_set_saving(Incident *incident, bool is_being_saved)
{
    incident->is_being_saved = is_being_saved;
}

void incident_report_saved(Incident *incident, const char *bundle, int copy_fd)
{
    const char *kind = verdict_kind_name(incident->diagnosis.kind);
    incident->is_being_saved = false;
    incident->bundle = g_strdup(bundle);
    /* The worker's own archive: the stored file is already its owner's, to change at will. */
    incident->summary = bundle_read_json(copy_fd, BUNDLE_SUMMARY, nullptr);
    use_name_from_summary(incident);
    marker_write(incident);
    incident->daemon->incident_counts[incident->diagnosis.kind]++;
    incident->daemon->metrics_due = 0;
    journal_log_incident(incident);
    complain("%s (pid %d) is hung: %s; saved %s", incident->stat.name, incident->pid, kind, bundle);
    if (incident->reported_at == 0) {
        incident->reported_at = monotonic_seconds();
        runner_send_hang(incident, nullptr, copy_fd);
    }
    bus_announce_incident(incident->daemon, incident->pid, incident->stat.name, kind, bundle);
    actions_run_command(incident);
}

void incident_report_unsaved(Incident *incident, const char *error, int output_fd)
{
    incident->is_being_saved = false;
    if (incident->reported_at > 0)
        return;
    incident->reported_at = monotonic_seconds();
    complain("%s (pid %d) is hung: %s; not saved: %s", incident->stat.name, incident->pid,
             verdict_kind_name(incident->diagnosis.kind), error);
    runner_send_hang(incident, error, output_fd);
}
