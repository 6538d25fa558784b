#include "daemon/jobs.h"

#include <sys/wait.h>

#include "daemon/runner.h"
#include "daemon/status-json.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/ipc/channel.h"
#include "lib/ipc/worker.h"

enum {
    MAX_WORKERS_PER_USER = 16,
    MAX_ROOT_WORKERS = 32,
    /* For all users but root together. */
    MAX_WORKERS = 96,
};

struct Job {
    Daemon *daemon;
    Worker worker;
    JobHandlers handlers;
    WorkerQuotaEntry quota_entry;
    sd_event_source *source;
    double due;
    bool holds_tracing;
};

static void job_end(Job *job, const char *error, const char *bundle)
{
    Daemon *daemon = job->daemon;
    g_ptr_array_remove(daemon->jobs, job);
    if (job->handlers.on_end)
        job->handlers.on_end(job->handlers.data, error, bundle, job->worker.output);
    tracing_hold(&daemon->process_table.tracing, &job->holds_tracing, false);
    sd_event_source_disable_unref(job->source);
    g_array_append_val(daemon->unreaped, job->quota_entry);
    worker_clear(&job->worker);
    g_free(job);
}

static int on_message(sd_event_source *, int fd, uint32_t, void *data)
{
    Job *job = data;
    auto_fd int snapshot_fd = -1;
    g_autoptr(json_t) message = channel_receive_with_fd(fd, 0, &snapshot_fd);
    DiagnosisSummary diagnosis;
    if (diagnosis_summary_from_json(json_object_get(message, "finding"), &diagnosis)) {
        bool save = job->handlers.on_diagnosis &&
                    job->handlers.on_diagnosis(job->handlers.data, &diagnosis);
        channel_send(fd, json_pack("{sb}", "save", save));
        tracing_hold(&job->daemon->process_table.tracing, &job->holds_tracing, false);
    } else if (json_get_text(message, "log", nullptr)) {
        complain("%s", json_get_text(message, "log", nullptr));
        runner_send_log(job->daemon, json_get_text(message, "log", nullptr));
    } else if (json_object_get(message, "done")) {
        if (job->handlers.on_snapshot && snapshot_fd >= 0) {
            job->handlers.on_snapshot(job->handlers.data, job->worker.output, snapshot_fd);
            job_abandon(job);
        }
        job_end(job, nullptr, json_get_text(message, "bundle", nullptr));
    } else {
        job_end(job, json_get_text(message, "error", "the capture program ended without an answer"),
                nullptr);
    }
    return 0;
}

static void fill_request(Daemon *daemon, Request *request)
{
    const MonitoredProcess *monitored = process_table_find(&daemon->process_table, request->pid);
    double now = monotonic_seconds();
    request->under = daemon->under;
    request->wants_location = daemon->runner >= 0;
    request->limits = daemon->process_table.config->store;
    /* Setting the clock forward does not make bundles old. */
    request->limits.max_seconds += MAX(wall_time_of_boot() - daemon->boot_time, 0);
    request->history_failure = probes_get_history_failure(daemon->process_table.tracing.probes);
    request->probes_failure =
        daemon->probes_failure ?: probes_get_trace_failure(daemon->process_table.tracing.probes);
    request->history = monitored ? history_to_json(&monitored->history, now) : nullptr;
    request->has_served = monitored && monitored->serving.has_served;
    if (request->has_served)
        request->stuck_seconds = now - monitored->serving.served_at;
}

static void reap_workers(const Daemon *daemon)
{
    for (guint i = daemon->unreaped->len; i-- > 0;)
        if (waitpid(g_array_index(daemon->unreaped, WorkerQuotaEntry, i).worker, nullptr,
                    WNOHANG) != 0)
            g_array_remove_index_fast(daemon->unreaped, i);
}

bool jobs_have_capacity(const Daemon *daemon, uid_t user, bool is_user_requested)
{
    reap_workers(daemon);
    g_autoptr(GArray) entries = g_array_copy(daemon->unreaped);
    FOR_EACH(Job, job, daemon->jobs)
        g_array_append_val(entries, job->quota_entry);
    unsigned user_count = 0;
    unsigned non_root_count = 0;
    FOR_EACH_VALUE(WorkerQuotaEntry, quota_entry, entries) {
        user_count +=
            quota_entry->user == user && quota_entry->is_user_requested == is_user_requested;
        non_root_count += quota_entry->user != 0;
    }
    return user == 0 ? user_count < MAX_ROOT_WORKERS
                     : user_count < MAX_WORKERS_PER_USER && non_root_count < MAX_WORKERS;
}

Job *job_start(Daemon *daemon, Request request, JobHandlers handlers, GError **error)
{
    Job *job = g_new(Job, 1);
    *job = (Job){daemon, WORKER_INIT, handlers,
                 .due = monotonic_seconds() + request.window + WORKER_DEADLINE_SECONDS};
    tracing_hold(&daemon->process_table.tracing, &job->holds_tracing, request.task >= TASK_DUMP);
    fill_request(daemon, &request);
    g_autoptr(json_t) history = request.history;
    int probe_fds[PROBES_SHARED_FDS];
    const Probes *probes = daemon->process_table.tracing.probes;
    request.lent_fd_count = probes ? probes_lend(probes, probe_fds) : 0;
    if (!worker_start(&job->worker, &request, probe_fds, request.lent_fd_count, error)) {
        tracing_hold(&daemon->process_table.tracing, &job->holds_tracing, false);
        worker_clear(&job->worker);
        g_free(job);
        return nullptr;
    }
    job->quota_entry =
        (WorkerQuotaEntry){job->worker.pid, request.reader, request.task <= TASK_DUMP};
    /* Should this fail, the deadline ends the job. */
    (void)sd_event_add_io(daemon->event, &job->source, job->worker.channel, EPOLLIN, on_message,
                          job);
    g_ptr_array_add(daemon->jobs, job);
    return job;
}

void job_abandon(Job *job)
{
    job->handlers = (JobHandlers){};
}

void jobs_poll(Daemon *daemon, double now)
{
    for (guint i = daemon->jobs->len; i-- > 0;)
        if (now > ((Job *)daemon->jobs->pdata[i])->due)
            job_end(daemon->jobs->pdata[i], "the capture got stuck", nullptr);
    reap_workers(daemon);
}

void jobs_end_all(Daemon *daemon)
{
    while (daemon->jobs->len > 0)
        job_end(daemon->jobs->pdata[0], "the daemon is stopping", nullptr);
}
