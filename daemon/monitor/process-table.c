#include "daemon/monitor/process-table.h"

#include "daemon/monitor/user-names.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/gpu/client-traits.h"
#include "lib/procfs/proc.h"

static constexpr double PEER_SECONDS = 2;

void process_table_init(ProcessTable *process_table, const Config *config, Probes *probes,
                        pid_t under)
{
    *process_table = (ProcessTable){config,
                                    {.probes = probes},
                                    discovery_new(under),
                                    .by_pid = g_hash_table_new(nullptr, nullptr)};
}

static void release_process(ProcessTable *process_table, MonitoredProcess *monitored)
{
    if (process_table->on_removal)
        process_table->on_removal(monitored);
    probes_unwatch(process_table->tracing.probes, monitored->pid);
    serving_cancel_grab_checks(&monitored->serving);
    monitored_process_free(monitored, &process_table->tracing);
}

static void remove_process(ProcessTable *process_table, MonitoredProcess *monitored)
{
    g_hash_table_remove(process_table->by_pid, GINT_TO_POINTER(monitored->pid));
    release_process(process_table, monitored);
}

static gboolean release_entry(void *, void *monitored, void *process_table)
{
    release_process(process_table, monitored);
    return TRUE;
}

void process_table_clear(ProcessTable *process_table)
{
    g_hash_table_foreach_remove(process_table->by_pid, release_entry, process_table);
    g_hash_table_unref(process_table->by_pid);
    driver_threads_clear(&process_table->driver_threads);
    discovery_free(process_table->discovery);
}

MonitoredProcess *process_table_find(const ProcessTable *process_table, pid_t pid)
{
    return g_hash_table_lookup(process_table->by_pid, GINT_TO_POINTER(pid));
}

MonitoredProcess *process_table_find_client(const ProcessTable *process_table, pid_t pid)
{
    MonitoredProcess *monitored = process_table_find(process_table, pid);
    return monitored && monitored->reason != REASON_PEER ? monitored : nullptr;
}

static int compare_pids(const void *a, const void *b)
{
    return (*(MonitoredProcess *const *)a)->pid - (*(MonitoredProcess *const *)b)->pid;
}

GPtrArray *process_table_list_clients(const ProcessTable *process_table)
{
    GPtrArray *clients = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, process_table->by_pid);
    for (void *monitored; g_hash_table_iter_next(&iterator, nullptr, &monitored);)
        if (((MonitoredProcess *)monitored)->reason != REASON_PEER)
            g_ptr_array_add(clients, monitored);
    g_ptr_array_sort(clients, compare_pids);
    return clients;
}

MonitoredProcess *process_table_add(ProcessTable *process_table, pid_t pid, Reason reason)
{
    MonitoredProcess *monitored = process_table_find(process_table, pid);
    ProcStat stat;
    if (monitored && reason == REASON_REQUESTED && !proc_is_alive(pid, monitored->start_ticks))
        remove_process(process_table, g_steal_pointer(&monitored));
    if (!monitored) {
        if (!proc_live_thread(pid) || !proc_read_stat(pid, &stat) ||
            !discovery_covers(process_table->discovery, pid))
            return nullptr;
        monitored = monitored_process_new(pid, &stat, reason);
        g_hash_table_insert(process_table->by_pid, GINT_TO_POINTER(pid), monitored);
        user_names_prefetch(pid);
        g_autoptr(GError) error = nullptr;
        if (!probes_watch(process_table->tracing.probes, pid, &error) && !error_is_exit(error))
            complain("%s", error->message);
        (void)monitored_process_sample(monitored, &process_table->tracing, process_table->config,
                                       monotonic_seconds());
    }
    g_autoptr(GError) failure = nullptr;
    if (reason != REASON_PEER && !monitored->has_wake_history &&
        !probes_start_history(process_table->tracing.probes, pid, &failure))
        complain("%s", failure->message);
    monitored->has_wake_history |= reason != REASON_PEER;
    if (monitored->reason == REASON_PEER || reason == REASON_REQUESTED)
        monitored->reason = reason;
    monitored->needed_at = monotonic_seconds();
    return monitored;
}

static void admit_process(ProcessTable *process_table, Inspection *inspection)
{
    const ProcStat *stat = &inspection->stat;
    MonitoredProcess *monitored = process_table_find(process_table, inspection->pid);
    if (monitored && (monitored->start_ticks != stat->start_ticks ||
                      (monitored->reason == REASON_FORKED && !stat->forked_without_exec)))
        remove_process(process_table, g_steal_pointer(&monitored));
    bool has_traits = client_traits_make_client(inspection->traits);
    if (process_table->admits_all)
        monitored = process_table_add(process_table, inspection->pid, REASON_REQUESTED);
    else if (has_traits ||
             (stat->forked_without_exec && process_table_find_client(process_table, stat->parent)))
        monitored = process_table_add(process_table, inspection->pid,
                                      stat->forked_without_exec ? REASON_FORKED : REASON_TRAITS);
    if (!monitored || (monitored->traits && !has_traits))
        return;
    client_traits_free(monitored->traits);
    g_clear_pointer(&monitored->epolls, g_array_unref);
    monitored->traits = g_steal_pointer(&inspection->traits);
    monitored->epolls = g_steal_pointer(&inspection->epolls);
    if (monitored->epolls)
        serving_check_grab(&monitored->serving, monitored->pid, monitored->epolls,
                           monotonic_seconds());
}

static void update_gpu_use(const ProcessTable *process_table, Inspection *inspection)
{
    MonitoredProcess *monitored = process_table_find(process_table, inspection->pid);
    if (!monitored || monitored->start_ticks != inspection->stat.start_ticks)
        return;
    g_free(monitored->gpu_use[0]);
    monitored->gpu_use[0] = monitored->gpu_use[1];
    monitored->gpu_use[1] = g_steal_pointer(&inspection->gpu_use);
}

void process_table_admit(ProcessTable *process_table, double seconds)
{
    for (;;) {
        g_autoptr(Inspection) inspection = discovery_next(process_table->discovery, seconds);
        if (!inspection)
            return;
        if (inspection->traits)
            admit_process(process_table, inspection);
        if (!inspection->is_partial)
            update_gpu_use(process_table, inspection);
    }
}

/* How likely it is to be the one that drives the screen. */
static int rank_for_display(const MonitoredProcess *client)
{
    const GArray *devices = client->traits ? client->traits->devices : nullptr;
    int rank = 0;
    FOR_EACH_VALUE(GpuDevice, device, devices)
        rank =
            MAX(rank,
                strstr(device->path, "card") ? 2 + monitored_process_is_display_server(client) : 1);
    return rank;
}

static void sample_driver_threads(ProcessTable *process_table, double now)
{
    g_autoptr(GPtrArray) clients = process_table_list_clients(process_table);
    MonitoredProcess *responsible = nullptr;
    FOR_EACH(MonitoredProcess, client, clients) {
        client->driver_candidate = (HangCandidate){};
        if (rank_for_display(client) > (responsible ? rank_for_display(responsible) : 0))
            responsible = client;
    }
    if (!responsible) {
        driver_threads_clear(&process_table->driver_threads);
        return;
    }
    driver_threads_poll(&process_table->driver_threads, now);
    responsible->driver_candidate = process_table->driver_threads.candidate;
}

void process_table_sample(ProcessTable *process_table, double now)
{
    sample_driver_threads(process_table, now);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, process_table->by_pid);
    for (void *value; g_hash_table_iter_next(&iterator, nullptr, &value);) {
        MonitoredProcess *monitored = value;
        serving_collect_grab_check(&monitored->serving);
        bool is_needed =
            monitored->reason != REASON_PEER || now - monitored->needed_at < PEER_SECONDS;
        if (is_needed && monitored_process_sample(monitored, &process_table->tracing,
                                                  process_table->config, now))
            continue;
        g_hash_table_iter_remove(&iterator);
        release_process(process_table, monitored);
    }
}

HangCandidate process_table_get_candidate(ProcessTable *process_table,
                                          const MonitoredProcess *client, const pid_t *peers,
                                          size_t peer_count, double now, double settle)
{
    HangCandidate candidate = monitored_process_get_candidate(client, now, settle);
    for (size_t i = 0; candidate.signature && i < peer_count; i++) {
        const MonitoredProcess *peer = process_table_add(process_table, peers[i], REASON_PEER);
        HangCandidate peer_candidate = peer ? monitored_process_get_candidate(peer, now, settle)
                                            : (HangCandidate){.signature = (uint64_t)peers[i]};
        candidate.signature += peer_candidate.signature;
        candidate.locks += peer_candidate.locks;
        candidate.since = MAX(candidate.since, peer_candidate.since);
    }
    return candidate;
}
