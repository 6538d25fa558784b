#include "daemon/incident/supervisor.h"

#include "daemon/callers.h"
#include "daemon/incident/killing.h"
#include "daemon/incident/markers.h"
#include "daemon/incident/timeline.h"
#include "daemon/jobs.h"
#include "daemon/runner.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/procfs/proc.h"

static constexpr unsigned FAILED_CAPTURES_TO_TELL_RUNNER = 2;

typedef struct Supervisor {
    Daemon *daemon;
    MonitoredProcess *client;
    HangTracker tracker;
    Job *job;           /* May be NULL. */
    Incident *incident; /* May be NULL. */
    unsigned failed_capture_count;
    /* Of the capture that is ending; borrowed. */
    const char *error, *bundle;
    int output_fd;
} Supervisor;

static void send_event(Supervisor *supervisor, const TrackerEvent *event, double now);

static const Thresholds *get_thresholds(const Supervisor *supervisor)
{
    return config_thresholds(supervisor->daemon->process_table.config, supervisor->client->comm);
}

static TrackerContext get_context(const Supervisor *supervisor, const DiagnosisSummary *diagnosis)
{
    const Serving *serving = &supervisor->client->serving;
    const Incident *incident = supervisor->incident;
    TrackerContext context = {
        .thresholds = *get_thresholds(supervisor),
        .serving =
            {
                .is_display_server = monitored_process_is_display_server(supervisor->client),
                .is_starting = serving->is_starting,
                .is_stopped = thread_is_stopped(&serving->main),
                .served_at = serving->served_at,
                .starved_seconds = serving_get_starved_seconds(serving),
            },
        .recovery_count = incident_count_recoveries(supervisor->daemon, diagnosis->location_hash),
    };
    if (incident) {
        context.incident.location_hash = incident->diagnosis.location_hash;
        context.incident.timeout_class = incident->diagnosis.timeout_class;
        context.incident.is_saved = incident->bundle != nullptr;
    }
    return context;
}

static IncidentMatch match_incident(const Supervisor *supervisor, const DiagnosisSummary *diagnosis,
                                    const Incident *excluded)
{
    const Incident *incident = incident_find(supervisor->daemon, diagnosis, excluded);
    if (!incident)
        return (IncidentMatch){};
    return (IncidentMatch){
        .pid = incident->pid,
        .is_own = incident == supervisor->incident,
        .is_claimed = incident->bundle || incident->is_being_saved,
        .is_reported = incident->reported_at > 0,
    };
}

static bool on_diagnosis(void *data, const DiagnosisSummary *diagnosis)
{
    Supervisor *supervisor = data;
    Daemon *daemon = supervisor->daemon;
    const Incident *own = supervisor->incident;
    g_debug("pid %d: %s after %s", supervisor->client->pid, verdict_kind_name(diagnosis->kind),
            supervisor->tracker.capture.plan.task == TASK_SCREEN ? "screening" : "confirming");
    DiagnosisEvent event = {
        .context = get_context(supervisor, diagnosis),
        .summary = *diagnosis,
        .match = match_incident(supervisor, diagnosis, nullptr),
        .match_after_leaving =
            match_incident(supervisor, diagnosis, own && own->client_count == 1 ? own : nullptr),
        .has_marker = marker_exists(daemon, diagnosis),
        .is_filed_under_client =
            process_table_find_client(&daemon->process_table, diagnosis->filed_under) != nullptr,
    };
    send_event(supervisor, &(TrackerEvent){EVENT_DIAGNOSIS, .diagnosis = event},
               monotonic_seconds());
    runner_send_location(daemon, supervisor->client->pid, diagnosis->main_thread_text);
    return supervisor->tracker.state == TRACKER_SAVING;
}

static void on_end(void *data, const char *error, const char *bundle, int output_fd)
{
    Supervisor *supervisor = data;
    const MonitoredProcess *client = supervisor->client;
    supervisor->job = nullptr;
    supervisor->error = error;
    supervisor->bundle = bundle;
    supervisor->output_fd = output_fd;
    CaptureEndEvent event = {
        .has_failed = error != nullptr,
        .has_bundle = bundle != nullptr,
        .is_client_alive =
            proc_is_alive(client->pid, client->start_ticks) && !supervisor->daemon->is_stopping,
    };
    send_event(supervisor, &(TrackerEvent){EVENT_CAPTURE_ENDED, .ended = event},
               monotonic_seconds());
}

static void start_job(Supervisor *supervisor, const CapturePlan *plan)
{
    const MonitoredProcess *client = supervisor->client;
    const Request request = {
        .task = plan->task,
        .pid = client->pid,
        .start_ticks = client->start_ticks,
        .subject = plan->subject,
        .reader = get_authorized_reader(plan->subject),
        .window = plan->window,
        .stuck_seconds = plan->stuck_seconds,
        .suspects_driver = client->driver_candidate.signature != 0,
        .fault = plan->fault,
        .fault_names_it = plan->fault_names_client,
        .store = supervisor->daemon->store,
    };
    if (!jobs_have_capacity(supervisor->daemon, request.reader, false))
        return;
    send_event(supervisor, &(TrackerEvent){EVENT_CAPTURE_STARTED, .started = *plan},
               monotonic_seconds());
    g_autoptr(GError) error = nullptr;
    supervisor->job = job_start(supervisor->daemon, request,
                                (JobHandlers){on_diagnosis, on_end, .data = supervisor}, &error);
    if (!supervisor->job)
        on_end(supervisor, error->message, nullptr, -1);
}

static void log_failed_capture(Supervisor *supervisor)
{
    const MonitoredProcess *client = supervisor->client;
    g_autofree char *message =
        g_strdup_printf("looking at %s (pid %d): %s", client->name, client->pid, supervisor->error);
    complain("%s", message);
    /* A healthy command may well run sudo or ssh, which only root can read. */
    bool is_readable = geteuid() == 0 || proc_owner(client->pid) == geteuid();
    if (is_readable && ++supervisor->failed_capture_count == FAILED_CAPTURES_TO_TELL_RUNNER)
        runner_send_log(supervisor->daemon, message);
}

static void resume_incident(Supervisor *supervisor)
{
    g_autoptr(json_t) marker =
        marker_take(supervisor->daemon, supervisor->tracker.diagnosis.filed_under);
    incident_resume(supervisor->incident, marker);
}

static void perform_action(Supervisor *supervisor, const TrackerAction *action, double now)
{
    Daemon *daemon = supervisor->daemon;
    MonitoredProcess *client = supervisor->client;
    switch (action->type) {
    case ACTION_START_CAPTURE:
        start_job(supervisor, &action->plan);
        break;
    case ACTION_REQUEST_SAMPLE:
        supervisor_advance(daemon, client, monotonic_seconds());
        break;
    case ACTION_JOIN_INCIDENT:
        supervisor->incident = incident_join(daemon, &supervisor->tracker.diagnosis);
        break;
    case ACTION_RESUME_INCIDENT:
        resume_incident(supervisor);
        break;
    case ACTION_SAVE_BUNDLE:
    case ACTION_CANCEL_SAVE:
        incident_set_saving(supervisor->incident, action->type == ACTION_SAVE_BUNDLE);
        break;
    case ACTION_LEAVE_INCIDENT:
        incident_leave(g_steal_pointer(&supervisor->incident), action->has_recovered);
        break;
    case ACTION_REPORT_SAVED:
        incident_report_saved(supervisor->incident, supervisor->bundle, supervisor->output_fd);
        break;
    case ACTION_REPORT_UNSAVED:
        incident_report_unsaved(supervisor->incident, supervisor->error, supervisor->output_fd);
        break;
    case ACTION_LOG_FAILURE:
        log_failed_capture(supervisor);
        break;
    case ACTION_REVIEW_KILLS:
        killing_review_candidates(daemon, monotonic_seconds());
        break;
    case ACTION_NOTE_SERVER_HEALTHY:
        serving_note_healthy(&client->serving, supervisor->tracker.diagnosis.serves_on_side_thread,
                             now);
        break;
    case ACTION_NOTE_SERVER_HUNG:
        serving_note_hung(&client->serving, action->onset);
        break;
    case ACTION_RESET_ROAMING:
        detector_reset_roaming(client->detector);
        break;
    }
}

static void send_event(Supervisor *supervisor, const TrackerEvent *event, double now)
{
    timeline_record_event(supervisor->daemon->timeline, supervisor->client->pid, event, now);
    TrackerActions actions = hang_tracker_handle_event(&supervisor->tracker, event, now);
    for (size_t i = 0; i < actions.count; i++)
        perform_action(supervisor, &actions.items[i], now);
}

static Supervisor *ensure_supervisor(Daemon *daemon, MonitoredProcess *client)
{
    if (!client->supervisor) {
        client->supervisor = g_new(Supervisor, 1);
        *client->supervisor = (Supervisor){daemon, client, .tracker = {.pid = client->pid}};
    }
    return client->supervisor;
}

void supervisor_advance(Daemon *daemon, MonitoredProcess *client, double now)
{
    Supervisor *supervisor = ensure_supervisor(daemon, client);
    const DiagnosisSummary *diagnosis = &supervisor->tracker.diagnosis;
    SampleEvent event = {.context = get_context(supervisor, diagnosis)};
    if (event.context.thresholds.ignore)
        return;
    event.candidate = process_table_get_candidate(
        &daemon->process_table, client, diagnosis->others, diagnosis->other_count, now,
        hang_tracker_get_settle_seconds(&event.context.thresholds));
    event.roamed_at = detector_get_roam_time(client->detector);
    event.job_count = daemon->jobs->len;
    send_event(supervisor, &(TrackerEvent){EVENT_SAMPLE, .sample = event}, now);
}

void supervisor_note_fault(Daemon *daemon, MonitoredProcess *client, const char *meaning,
                           bool names_client)
{
    send_event(ensure_supervisor(daemon, client),
               &(TrackerEvent){EVENT_FAULT, .fault = {g_intern_string(meaning), names_client}},
               monotonic_seconds());
}

void supervisor_request_capture(MonitoredProcess *client)
{
    if (client->supervisor)
        send_event(client->supervisor, &(TrackerEvent){.type = EVENT_CAPTURE_REQUESTED},
                   monotonic_seconds());
}

void supervisor_remove(MonitoredProcess *client)
{
    g_autofree Supervisor *supervisor = g_steal_pointer(&client->supervisor);
    if (!supervisor)
        return;
    if (supervisor->job)
        job_abandon(supervisor->job);
    send_event(supervisor, &(TrackerEvent){.type = EVENT_CLIENT_REMOVED}, monotonic_seconds());
}

static const HangTracker *get_tracker(const MonitoredProcess *client)
{
    static const HangTracker initial;
    return client->supervisor ? &client->supervisor->tracker : &initial;
}

const DiagnosisSummary *supervisor_get_diagnosis(const MonitoredProcess *client)
{
    return &get_tracker(client)->diagnosis;
}

double supervisor_get_diagnosis_time(const MonitoredProcess *client)
{
    return get_tracker(client)->diagnosed_at;
}

const Incident *supervisor_get_incident(const MonitoredProcess *client)
{
    return client->supervisor ? client->supervisor->incident : nullptr;
}

VerdictKind supervisor_get_verdict(const MonitoredProcess *client)
{
    return get_tracker(client)->verdict;
}
