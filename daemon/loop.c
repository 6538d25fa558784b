#include "daemon/loop.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <systemd/sd-daemon.h>

#include "daemon/bus.h"
#include "daemon/faults.h"
#include "daemon/incident/actions.h"
#include "daemon/incident/killing.h"
#include "daemon/incident/markers.h"
#include "daemon/incident/supervisor.h"
#include "daemon/jobs.h"
#include "daemon/metrics.h"
#include "daemon/runner.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"

enum {
    TICK_US = 250000,
    TICK_ACCURACY_US = 5000,
    /* A busy display server comes back to its event loop within about this long. */
    SERVING_CHECK_US = 10000,
};

/* Where ioctls are counted only while tracing, `status` has them counted for one tick in this long.
 */
static constexpr double STATUS_PERIOD_SECONDS = 2.5;
static constexpr double TRIM_SECONDS = 10;

static int on_serving_check(sd_event_source *, uint64_t, void *data)
{
    ProcessTable *process_table = data;
    g_autoptr(GPtrArray) clients = process_table_list_clients(process_table);
    FOR_EACH(MonitoredProcess, client, clients)
        if (client->serving.holds_tracing)
            monitored_process_check_serving(client, &process_table->tracing, process_table->config,
                                            monotonic_seconds());
    return 0;
}

static void sample_clients(Daemon *daemon, double now)
{
    Tracing *tracing = &daemon->process_table.tracing;
    bool is_due = daemon->status_requested_at > daemon->status_traced_at &&
                  now - daemon->status_traced_at >= STATUS_PERIOD_SECONDS &&
                  !probes_always_counts_ioctls(tracing->probes);
    if (is_due) {
        daemon->status_traced_at = now;
        tracing_hold(tracing, &daemon->status_holds_tracing, true);
    }
    process_table_sample(&daemon->process_table, monotonic_seconds());
    tracing_hold(tracing, &daemon->status_holds_tracing, is_due);
}

/* Left alone, malloc keeps every page that the peak number of threads ever needed. */
static void trim_memory(Daemon *daemon, double now)
{
    if (now < daemon->trim_due)
        return;
    daemon->trim_due = now + TRIM_SECONDS;
    (void)malloc_trim(0);
}

static int on_tick(sd_event_source *source, uint64_t, void *data)
{
    Daemon *daemon = data;
    ProcessTable *process_table = &daemon->process_table;
    double now = monotonic_seconds();
    jobs_poll(daemon, now);
    actions_poll(daemon, now);
    bus_maintain_connection(daemon, now);
    discovery_poll(process_table->discovery, now);
    sample_clients(daemon, now);

    bool is_any_out_of_loop = false;
    g_autoptr(GPtrArray) clients = process_table_list_clients(process_table);
    FOR_EACH(MonitoredProcess, client, clients) {
        supervisor_advance(daemon, client, monotonic_seconds());
        is_any_out_of_loop = is_any_out_of_loop || client->serving.holds_tracing;
    }
    killing_review_candidates(daemon, monotonic_seconds());
    metrics_refresh(daemon, now);
    markers_expire(daemon, now);
    trim_memory(daemon, now);
    if (is_any_out_of_loop)
        (void)sd_event_add_time(daemon->event, nullptr, CLOCK_MONOTONIC,
                                (uint64_t)g_get_monotonic_time() + SERVING_CHECK_US, 1,
                                on_serving_check, process_table);
    return sd_event_source_set_time_relative(source, TICK_US);
}

static int on_inspection(sd_event_source *, int, uint32_t, void *process_table)
{
    process_table_admit(process_table, 0);
    return 0;
}

static int add_sources(Daemon *daemon, sd_event_source **tick)
{
    int result = sd_event_new(&daemon->event);
    if (result < 0 ||
        (result = sd_event_add_signal(daemon->event, nullptr, SIGTERM, nullptr, nullptr)) < 0 ||
        (result = sd_event_add_signal(daemon->event, nullptr, SIGINT, nullptr, nullptr)) < 0 ||
        (result = sd_event_add_io(daemon->event, nullptr,
                                  discovery_get_fd(daemon->process_table.discovery), EPOLLIN,
                                  on_inspection, &daemon->process_table)) < 0 ||
        (result = sd_event_add_time(daemon->event, tick, CLOCK_MONOTONIC, 0, TICK_ACCURACY_US,
                                    on_tick, daemon)) < 0 ||
        (result = sd_event_set_watchdog(daemon->event, true)) < 0)
        return result;
    return sd_event_source_set_enabled(*tick, SD_EVENT_ON);
}

bool loop_run(Daemon *daemon, GError **error)
{
    g_autoptr(GPtrArray) jobs = daemon->jobs = g_ptr_array_new();
    g_autoptr(GArray) unreaped = daemon->unreaped =
        g_array_new(FALSE, FALSE, sizeof(WorkerQuotaEntry));
    g_autoptr(GArray) commands = daemon->commands = g_array_new(FALSE, FALSE, sizeof(Command));
    g_autoptr(GHashTable) kill_candidates = daemon->kill_candidates = killing_new_table();
    daemon->process_table.on_removal = supervisor_remove;
    sd_event_source *tick = nullptr;
    int result = add_sources(daemon, &tick);
    if (result >= 0) {
        markers_load(daemon);
        faults_listen(daemon);
        runner_listen(daemon);
        bus_maintain_connection(daemon, monotonic_seconds());
        complain("watching GPU clients; bundles go to %s", daemon->store);
        (void)sd_notify(false, "READY=1");
        result = sd_event_loop(daemon->event);
    }
    daemon->is_stopping = true;
    jobs_end_all(daemon);
    metrics_stop(daemon);
    sd_bus_close_unref(daemon->bus);
    sd_event_source_unref(tick);
    sd_event_unref(daemon->event);
    errno = -result;
    return result >= 0 || fail_errno(error, "the event loop failed");
}
