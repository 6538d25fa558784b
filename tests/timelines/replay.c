#include "tests/timelines/replay.h"

#include <math.h>

#include "daemon/incident/timeline.h"
#include "lib/base/each.h"

static constexpr double SAMPLE_PERIOD_SECONDS = 0.25;

typedef struct {
    double time;
    SampleEvent event;
} RecordedSample;

typedef struct {
    double time;
    Task task;
    double latency; /* Beyond its window. */
    DiagnosisEvent event;
} RecordedResult;

typedef struct {
    Replay replay;
    double start_time;
    GArray *samples, *results;
    const Config *config;
    HangTracker tracker;
    double now;

    /* The daemon's side, for this one client. */
    double busy_from, busy_until;
    double roaming_reset_at;
    const RecordedResult *pending_result; /* Of the running capture. */
    double result_due;
    struct {
        bool is_open, is_saved;
        DiagnosisSummary diagnosis;
    } incident;
    GHashTable *recovery_counts; /* By location hash. */
} Simulation;

static void append_time(const Simulation *simulation, GArray *times, double time)
{
    double elapsed = time - simulation->start_time;
    g_array_append_val(times, elapsed);
}

static void load_line(Simulation *simulation, const json_t *line, RecordedResult *capture)
{
    const char *name = json_get_text(line, "event", "");
    double time = json_get_measure(line, "time");
    TrackerEvent event;
    if (g_str_equal(name, "start")) {
        simulation->start_time = time;
        simulation->tracker.pid = (pid_t)json_get_int(line, "pid");
    } else if (g_str_equal(name, "stuck")) {
        append_time(simulation, simulation->replay.stuck_times, time);
    } else if (g_str_equal(name, "recovered")) {
        append_time(simulation, simulation->replay.recovered_times, time);
    } else if (g_str_equal(name, "end")) {
        simulation->replay.duration = time - simulation->start_time;
    } else if (!timeline_parse_event(line, &event)) {
        g_error("invalid '%s' event at time %.3f", name, time);
    } else if (event.type == EVENT_SAMPLE) {
        g_array_append_vals(simulation->samples, (&(RecordedSample){time, event.sample}), 1);
    } else if (event.type == EVENT_CAPTURE_STARTED) {
        *capture =
            (RecordedResult){.time = time + event.started.window, .task = event.started.task};
    } else if (event.type == EVENT_DIAGNOSIS) {
        RecordedResult result = {time, capture->task, MAX(time - capture->time, 0),
                                 event.diagnosis};
        g_array_append_val(simulation->results, result);
    }
}

static void load_timeline(Simulation *simulation, const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/%s.jsonl", TIMELINE_DIRECTORY, name);
    g_autofree char *text = nullptr;
    g_assert_true(g_file_get_contents(path, &text, nullptr, nullptr));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", 0);
    RecordedResult capture = {};
    for (char **line = lines; *line; line++) {
        g_autoptr(json_t) json = json_loads(*line, 0, nullptr);
        load_line(simulation, json, &capture);
    }
    g_assert_cmpuint(simulation->samples->len, >, 0);
    g_assert_cmpfloat(simulation->replay.duration, >, 0);
}

/* The process is in one condition between two consecutive "stuck" or "recovered" events. */
static unsigned get_period_index(const Simulation *simulation, double time)
{
    unsigned index = 0;
    FOR_EACH_VALUE(double, stuck, simulation->replay.stuck_times)
        index += simulation->start_time + *stuck <= time;
    FOR_EACH_VALUE(double, recovered, simulation->replay.recovered_times)
        index += simulation->start_time + *recovered <= time;
    return index;
}

/* Prefers the same task, since a screening is suspicious of what it has no time to check. */
static const RecordedResult *find_result(const Simulation *simulation, Task task, double time)
{
    const RecordedResult *best = nullptr;
    double best_distance = INFINITY;
    FOR_EACH_VALUE(RecordedResult, result, simulation->results) {
        double distance =
            fabs(result->time - time) + (result->task == task ? 0 : simulation->replay.duration);
        if (get_period_index(simulation, result->time) == get_period_index(simulation, time) &&
            distance < best_distance) {
            best = result;
            best_distance = distance;
        }
    }
    if (!best)
        g_error("the tracker asks for a capture at time %.3f, but that period has no result", time);
    return best;
}

static SampleEvent get_current_sample(const Simulation *simulation)
{
    const RecordedSample *current = &g_array_index(simulation->samples, RecordedSample, 0);
    FOR_EACH_VALUE(RecordedSample, sample, simulation->samples)
        if (sample->time <= simulation->now)
            current = sample;
    return current->event;
}

static unsigned count_recoveries(const Simulation *simulation, const DiagnosisSummary *diagnosis)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(simulation->recovery_counts,
                                                GSIZE_TO_POINTER(diagnosis->location_hash)));
}

static TrackerContext get_context(const Simulation *simulation, const DiagnosisSummary *diagnosis)
{
    return (TrackerContext){
        .thresholds = simulation->config->thresholds,
        .serving = get_current_sample(simulation).context.serving,
        .recovery_count = count_recoveries(simulation, diagnosis),
        .incident = {simulation->incident.diagnosis.location_hash,
                     simulation->incident.diagnosis.timeout_class, simulation->incident.is_saved},
    };
}

static void send_event(Simulation *simulation, TrackerEvent event);

static void send_sample(Simulation *simulation)
{
    SampleEvent event = get_current_sample(simulation);
    event.context = get_context(simulation, &simulation->tracker.diagnosis);
    if (event.roamed_at <= simulation->roaming_reset_at)
        event.roamed_at = 0;
    send_event(simulation, (TrackerEvent){EVENT_SAMPLE, .sample = event});
}

static void start_capture(Simulation *simulation, const CapturePlan *plan)
{
    g_assert_null(simulation->pending_result);
    if (simulation->now >= simulation->busy_from && simulation->now < simulation->busy_until)
        return;
    if (plan->task == TASK_CONFIRM)
        simulation->replay.min_confirming_window =
            MIN(simulation->replay.min_confirming_window, plan->window);
    double window_end = simulation->now + plan->window;
    simulation->pending_result = find_result(simulation, plan->task, window_end);
    simulation->result_due = window_end + simulation->pending_result->latency;
    append_time(simulation, simulation->replay.capture_times, simulation->now);
    send_event(simulation, (TrackerEvent){EVENT_CAPTURE_STARTED, .started = *plan});
}

static void finish_capture(Simulation *simulation)
{
    DiagnosisEvent event = simulation->pending_result->event;
    event.context = get_context(simulation, &event.summary);
    pid_t pid = event.summary.filed_under;
    bool is_saved = simulation->incident.is_saved;
    if (simulation->incident.is_open && simulation->incident.diagnosis.filed_under == pid)
        event.match =
            (IncidentMatch){pid, .is_own = true, .is_claimed = is_saved, .is_reported = is_saved};
    send_event(simulation, (TrackerEvent){EVENT_DIAGNOSIS, .diagnosis = event});

    simulation->pending_result = nullptr;
    simulation->result_due = INFINITY;
    CaptureEndEvent ended = {.has_bundle = simulation->tracker.state == TRACKER_SAVING,
                             .is_client_alive = true};
    send_event(simulation, (TrackerEvent){EVENT_CAPTURE_ENDED, .ended = ended});
}

static void leave_incident(Simulation *simulation, bool has_recovered)
{
    const DiagnosisSummary *diagnosis = &simulation->incident.diagnosis;
    g_assert_true(simulation->incident.is_open);
    if (has_recovered) {
        g_hash_table_insert(simulation->recovery_counts, GSIZE_TO_POINTER(diagnosis->location_hash),
                            GUINT_TO_POINTER(count_recoveries(simulation, diagnosis) + 1));
        append_time(simulation, simulation->replay.recovery_times, simulation->now);
    }
    simulation->incident = (typeof(simulation->incident)){};
}

static void perform_action(Simulation *simulation, const TrackerAction *action)
{
    switch (action->type) {
    case ACTION_START_CAPTURE:
        start_capture(simulation, &action->plan);
        break;
    case ACTION_REQUEST_SAMPLE:
        send_sample(simulation);
        break;
    case ACTION_JOIN_INCIDENT:
        g_assert_false(simulation->incident.is_open);
        simulation->incident.is_open = true;
        simulation->incident.diagnosis = simulation->tracker.diagnosis;
        break;
    case ACTION_SAVE_BUNDLE:
        g_assert_true(simulation->incident.is_open);
        append_time(simulation, simulation->replay.save_times, simulation->now);
        break;
    case ACTION_REPORT_SAVED:
        simulation->incident.is_saved = true;
        break;
    case ACTION_LEAVE_INCIDENT:
        leave_incident(simulation, action->has_recovered);
        break;
    case ACTION_RESET_ROAMING:
        simulation->roaming_reset_at = simulation->now;
        break;
    /* The recorded serving facts already include the effects of the first two. */
    case ACTION_NOTE_SERVER_HEALTHY:
    case ACTION_NOTE_SERVER_HUNG:
    case ACTION_REVIEW_KILLS:
        break;
    /* A replay has no markers and no failed captures. */
    case ACTION_RESUME_INCIDENT:
    case ACTION_CANCEL_SAVE:
    case ACTION_REPORT_UNSAVED:
    case ACTION_LOG_FAILURE:
        g_assert_not_reached();
    }
}

static void send_event(Simulation *simulation, TrackerEvent event)
{
    TrackerActions actions =
        hang_tracker_handle_event(&simulation->tracker, &event, simulation->now);
    for (size_t i = 0; i < actions.count; i++)
        perform_action(simulation, &actions.items[i]);
}

static void run_simulation(Simulation *simulation, const ReplayOptions *options)
{
    const GArray *stuck_times = simulation->replay.stuck_times;
    double end_time = simulation->start_time + simulation->replay.duration;
    double stuck_time = stuck_times->len
                            ? simulation->start_time + g_array_index(stuck_times, double, 0)
                            : end_time;
    double sample_due = simulation->start_time + options->sample_phase;
    double fault_due = options->fault_delay > 0 ? stuck_time + options->fault_delay : INFINITY;
    simulation->busy_from = stuck_time;
    simulation->busy_until = stuck_time + options->busy_seconds;
    simulation->result_due = INFINITY;
    while ((simulation->now = MIN(sample_due, MIN(simulation->result_due, fault_due))) < end_time) {
        if (simulation->now == simulation->result_due) {
            finish_capture(simulation);
        } else if (simulation->now == fault_due) {
            fault_due = INFINITY;
            send_event(simulation, (TrackerEvent){EVENT_FAULT, .fault = options->fault});
        } else {
            sample_due += SAMPLE_PERIOD_SECONDS;
            send_sample(simulation);
        }
    }
}

static GArray *create_time_array(void)
{
    return g_array_new(FALSE, FALSE, sizeof(double));
}

Replay replay_timeline(const char *name, ReplayOptions options)
{
    g_autoptr(Config) config = config_load(nullptr, nullptr);
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(RecordedSample));
    g_autoptr(GArray) results = g_array_new(FALSE, FALSE, sizeof(RecordedResult));
    g_autoptr(GHashTable) recovery_counts = g_hash_table_new(nullptr, nullptr);
    Simulation simulation = {
        .replay = {.stuck_times = create_time_array(),
                   .recovered_times = create_time_array(),
                   .capture_times = create_time_array(),
                   .save_times = create_time_array(),
                   .recovery_times = create_time_array(),
                   .min_confirming_window = INFINITY},
        .samples = samples,
        .results = results,
        .config = config,
        .recovery_counts = recovery_counts,
    };
    load_timeline(&simulation, name);
    run_simulation(&simulation, &options);
    simulation.replay.final_state = simulation.tracker.state;
    return simulation.replay;
}

void replay_clear(Replay *replay)
{
    g_array_unref(replay->stuck_times);
    g_array_unref(replay->recovered_times);
    g_array_unref(replay->capture_times);
    g_array_unref(replay->save_times);
    g_array_unref(replay->recovery_times);
}
