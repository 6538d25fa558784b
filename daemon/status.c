#include "daemon/status.h"

#include "daemon/incident/supervisor.h"
#include "daemon/monitor/user-names.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/procfs/proc.h"

static constexpr double MIN_RUNNING_CPU_PERCENT = 0.1;

const char *status_get_client_state(const MonitoredProcess *client)
{
    const GArray *threads = detector_get_threads(client->detector);
    VerdictKind verdict = supervisor_get_verdict(client);
    if ((threads && thread_is_stopped(&g_array_index(threads, ThreadState, 0))) ||
        proc_is_frozen(client->pid))
        return verdict_kind_name(VERDICT_STOPPED);
    if (verdict_is_hang(verdict))
        return verdict_kind_name(verdict);
    return history_get_rates(&client->history).cpu_percent >= MIN_RUNNING_CPU_PERCENT ? "running"
                                                                                      : "idle";
}

static GArray *collect_threads(const MonitoredProcess *client)
{
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(ThreadStatus));
    const GArray *states = detector_get_threads(client->detector);
    FOR_EACH_VALUE(ThreadState, state, states) {
        ThreadStatus thread = {state, thread_signals(&(ThreadState){}, state)};
        g_array_append_val(threads, thread);
    }
    return threads;
}

static ClientStatus collect_client(const MonitoredProcess *client, bool with_threads)
{
    static const GpuUse no_use;
    ClientStatus status = {
        .pid = client->pid,
        .name = client->name,
        .user = user_names_get(client->pid),
        .traits = client->traits,
        .state = status_get_client_state(client),
        .rates = history_get_rates(&client->history),
        .threads = with_threads ? collect_threads(client) : nullptr,
    };
    if (client->gpu_use[1] && client->gpu_use[1]->clients > 0) {
        status.earlier_gpu_use = client->gpu_use[0] ?: &no_use;
        status.gpu_use = client->gpu_use[1];
    }
    return status;
}

static ProbesStatus collect_probes(const Daemon *daemon)
{
    const Probes *probes = daemon->process_table.tracing.probes;
    const char *trace_failure = probes_get_trace_failure(probes);
    return (ProbesStatus){
        .is_loaded = probes != nullptr,
        .always_counts_ioctls = probes_always_counts_ioctls(probes),
        .is_broken = daemon->should_have_probes || trace_failure,
        .failure = daemon->probes_failure ?: trace_failure,
        .fentry_failure = probes_get_fentry_failure(probes),
    };
}

static const char *explain_unlisted_pid(const Daemon *daemon, pid_t pid, const Caller *caller)
{
    ProcStat stat;
    if (!proc_read_stat(pid, &stat) || !proc_live_thread(pid))
        return "it has exited";
    if (stat.is_kernel_thread)
        return "it is a kernel thread";
    if (!caller_may_trace(caller, pid))
        return "it is another user's, and only they and root can see its status";
    if (!discovery_covers(daemon->process_table.discovery, pid))
        return "the daemon was started with --under, and it is not among that process's "
               "descendants";
    return "it holds no GPU device open, has no GPU driver loaded, and is not a display server";
}

DaemonStatus status_collect(const Daemon *daemon, pid_t pid, const Caller *caller)
{
    DaemonStatus status = {
        .time = monotonic_seconds(),
        .is_running = daemon->event != nullptr,
        .store = daemon->store,
        .probes = collect_probes(daemon),
        .clients = g_array_new(FALSE, FALSE, sizeof(ClientStatus)),
    };
    g_autoptr(GPtrArray) clients = process_table_list_clients(&daemon->process_table);
    FOR_EACH(MonitoredProcess, client, clients) {
        if ((pid && client->pid != pid) || !caller_may_trace(caller, client->pid))
            continue;
        ClientStatus client_status = collect_client(client, pid != 0);
        g_array_append_val(status.clients, client_status);
    }
    if (pid && status.clients->len == 0)
        status.unlisted_reason = explain_unlisted_pid(daemon, pid, caller);
    return status;
}

void daemon_status_clear(DaemonStatus *status)
{
    FOR_EACH_VALUE(ClientStatus, client, status->clients) {
        g_free(client->user);
        g_clear_pointer(&client->threads, g_array_unref);
    }
    g_clear_pointer(&status->clients, g_array_unref);
}

static void collect_incident(void *, void *item, void *incidents)
{
    const Incident *incident = item;
    if (!incident->bundle)
        return;
    /* The job is known only from the bundle's summary. */
    const json_t *job = json_object_get(incident->summary, "job");
    IncidentStatus status = {
        .pid = incident->pid,
        .name = incident->stat.name,
        .kind = incident->diagnosis.kind,
        .slurm_job = json_get_text(job, "slurm_job", nullptr),
        .pod = json_get_text(job, "pod", nullptr),
        .has_rank = json_object_get(job, "rank") != nullptr,
        .rank = json_get_int(job, "rank"),
    };
    g_array_append_val(incidents, status);
}

StatusTotals status_collect_totals(const Daemon *daemon)
{
    g_autoptr(GPtrArray) clients = process_table_list_clients(&daemon->process_table);
    StatusTotals totals = {
        .client_count = clients->len,
        .probes = collect_probes(daemon),
        .incidents = g_array_new(FALSE, FALSE, sizeof(IncidentStatus)),
    };
    memcpy(totals.saved_counts, daemon->incident_counts, sizeof(totals.saved_counts));
    g_hash_table_foreach(daemon->incidents, collect_incident, totals.incidents);
    return totals;
}

void status_totals_clear(StatusTotals *totals)
{
    g_clear_pointer(&totals->incidents, g_array_unref);
}
