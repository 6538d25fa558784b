#include "daemon/incident/hang-tracker.h"

#include "daemon/incident/hang-thresholds.h"
#include "lib/base/hash.h"
#include "lib/gpu/events.h"

/* Stands for a client without a candidate. Signatures up to this one identify no single state. */
static constexpr uint64_t SIGNATURE_WORKING = 2;

/* The handling of one event. */
typedef struct {
    HangTracker *tracker;
    double now;
    TrackerActions actions;
} Step;

static void add_action(Step *step, TrackerAction action)
{
    g_assert(step->actions.count < MAX_TRACKER_ACTIONS);
    step->actions.items[step->actions.count++] = action;
}

static void emit_action(Step *step, TrackerActionType type)
{
    add_action(step, (TrackerAction){.type = type});
}

/* Timeouts */

double hang_tracker_get_settle_seconds(const Thresholds *thresholds)
{
    const double *timeouts = thresholds->timeouts;
    return MIN(SETTLE_SECONDS,
               MIN(timeouts[TIMEOUT_CLASS_DEADLOCK], timeouts[TIMEOUT_CLASS_STALL]));
}

static bool is_server_hang(const DiagnosisSummary *diagnosis)
{
    return diagnosis->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER;
}

/* How long the diagnosis must hold before it is an incident. */
static double get_timeout(const TrackerContext *context, const DiagnosisSummary *diagnosis)
{
    const double *timeouts = context->thresholds.timeouts;
    double grace = MIN(diagnosis->grace_seconds, timeouts[TIMEOUT_CLASS_LONG_WAIT]);
    unsigned backoff_factor =
        diagnosis->is_proven ? 1 : 1U << MIN(context->recovery_count, MAX_BACKOFF_DOUBLINGS);
    return MAX(timeouts[diagnosis->timeout_class], grace) * backoff_factor;
}

static double get_deadline(const HangTracker *tracker, const TrackerContext *context,
                           const DiagnosisSummary *diagnosis)
{
    if (!is_server_hang(diagnosis))
        return tracker->onset + get_timeout(context, diagnosis);
    return context->serving.served_at + get_timeout(context, diagnosis) +
           (diagnosis->is_proven ? 0 : context->serving.starved_seconds);
}

/* Transitions */

static bool is_suspected(const HangTracker *tracker)
{
    return tracker->state == TRACKER_SUSPECTED || tracker->state == TRACKER_HUNG_SUSPECTED;
}

static bool is_in_incident(const HangTracker *tracker)
{
    return tracker->state != TRACKER_HEALTHY && tracker->state != TRACKER_SUSPECTED;
}

static void raise_suspicion(HangTracker *tracker)
{
    tracker->state = is_in_incident(tracker) ? TRACKER_HUNG_SUSPECTED : TRACKER_SUSPECTED;
}

static void clear_suspicion(HangTracker *tracker)
{
    if (tracker->state == TRACKER_SUSPECTED)
        tracker->state = TRACKER_HEALTHY;
    else if (tracker->state == TRACKER_HUNG_SUSPECTED)
        tracker->state = tracker->clean_capture_count > 0 ? TRACKER_RECOVERING : TRACKER_HUNG;
}

static void set_clean_capture_count(HangTracker *tracker, unsigned count)
{
    tracker->clean_capture_count = count;
    if (tracker->state == TRACKER_HUNG || tracker->state == TRACKER_RECOVERING)
        tracker->state = count > 0 ? TRACKER_RECOVERING : TRACKER_HUNG;
}

static void leave_incident(Step *step, bool has_recovered)
{
    HangTracker *tracker = step->tracker;
    if (!is_in_incident(tracker))
        return;
    if (tracker->state == TRACKER_SAVING)
        emit_action(step, ACTION_CANCEL_SAVE);
    add_action(step, (TrackerAction){ACTION_LEAVE_INCIDENT, .has_recovered = has_recovered});
    /* The cached states would otherwise hide the next hang. */
    recheck_cache_clear(&tracker->recheck_cache);
    tracker->clean_capture_count = 0;
    tracker->state = is_suspected(tracker) ? TRACKER_SUSPECTED : TRACKER_HEALTHY;
}

/* Ends any suspicion, and caches the captured state so that it is not captured again at once. */
static void set_verdict(Step *step, VerdictKind verdict, bool is_permanent)
{
    HangTracker *tracker = step->tracker;
    const HangCandidate *candidate = &tracker->capture.candidate;
    tracker->verdict = verdict;
    clear_suspicion(tracker);
    /* An open incident is always rechecked. */
    is_permanent =
        is_permanent && !is_in_incident(tracker) && candidate->signature > SIGNATURE_WORKING;
    recheck_cache_add(&tracker->recheck_cache, candidate, is_permanent, step->now);
    emit_action(step, ACTION_RESET_ROAMING);
}

static void join_incident(Step *step, const IncidentMatch *match, VerdictKind verdict)
{
    HangTracker *tracker = step->tracker;
    if (!is_in_incident(tracker) || !match->is_own) {
        leave_incident(step, false);
        emit_action(step, ACTION_JOIN_INCIDENT);
        /* A state that was healthy before is a sign of recovery now, and needs a capture. */
        recheck_cache_clear(&tracker->recheck_cache);
    }
    tracker->state = TRACKER_HUNG;
    set_verdict(step, verdict, false);
}

/* Samples */

static void start_capture(Step *step, const SampleEvent *sample, Task task, double window)
{
    const HangTracker *tracker = step->tracker;
    bool may_save =
        is_suspected(tracker) || (is_in_incident(tracker) && !sample->context.incident.is_saved);
    bool is_fault_recent = step->now - tracker->fault.reported_at < FAULT_SECONDS;
    CapturePlan plan = {
        .task = task,
        .window = window,
        .subject = may_save ? tracker->diagnosis.filed_under : tracker->pid,
        .stuck_seconds = step->now - tracker->onset,
        .fault = is_fault_recent ? tracker->fault.meaning : nullptr,
        .fault_names_client = tracker->fault.needs_capture,
    };
    add_action(step, (TrackerAction){ACTION_START_CAPTURE, .plan = plan});
}

static bool is_server_responsive(const ServingFacts *serving, double now)
{
    return now - serving->served_at < RESPONSIVE_SECONDS;
}

/* Returns whether it has started a capture. A server needs no screening: it has not served. */
static bool check_display_server(Step *step, const SampleEvent *sample)
{
    HangTracker *tracker = step->tracker;
    const ServingFacts *serving = &sample->context.serving;
    double timeout = sample->context.thresholds.timeouts[TIMEOUT_CLASS_DISPLAY_SERVER];
    double remaining = serving->served_at + timeout - step->now;
    HangCandidate unserved = {hash_mix((uint64_t)(serving->served_at * 1e6), 1),
                              .since = serving->served_at};
    if (!serving->is_display_server || serving->served_at == 0 ||
        remaining > MIN(MAX_SERVER_WINDOW_SECONDS, timeout / 2) ||
        recheck_cache_contains(&tracker->recheck_cache, unserved.signature, step->now))
        return false;
    tracker->capture.candidate = unserved;
    tracker->onset = serving->is_starting ? step->now : unserved.since;
    start_capture(step, sample, TASK_CONFIRM, MAX(remaining, MIN_SERVER_WINDOW_SECONDS));
    return true;
}

static void check_candidate(Step *step, const SampleEvent *sample)
{
    HangTracker *tracker = step->tracker;
    const HangCandidate *candidate = &sample->candidate;
    if (!candidate->signature)
        tracker->verdict = VERDICT_NONE;
    if (!tracker->is_capture_requested &&
        !recheck_cache_allows_capture(&tracker->recheck_cache, candidate, sample->roamed_at > 0,
                                      step->now))
        return;
    double last_healthy_at = tracker->recheck_cache.captured_at -
                             hang_tracker_get_settle_seconds(&sample->context.thresholds);
    tracker->capture.candidate = *candidate;
    tracker->onset = MAX(candidate->signature ? candidate->since : step->now,
                         MAX(sample->roamed_at, last_healthy_at));
    start_capture(step, sample, TASK_SCREEN, 0);
}

static bool has_moved(const HangTracker *tracker, const HangCandidate *candidate)
{
    /* A screening then says again for how long it has held. */
    if (tracker->diagnosis.quiet_seconds > 0)
        return !candidate->signature;
    /* With a `state`, a screening can tell whether a newer candidate is the same wait. */
    return !candidate->signature || candidate->locks != tracker->capture.candidate.locks ||
           (!tracker->diagnosis.state &&
            candidate->since > tracker->onset + ONSET_TOLERANCE_SECONDS);
}

static void check_distant_suspicion(Step *step, const SampleEvent *sample)
{
    HangTracker *tracker = step->tracker;
    if (has_moved(tracker, &sample->candidate)) {
        clear_suspicion(tracker);
    } else if (sample->candidate.since > tracker->capture.candidate.since &&
               step->now > tracker->capture.started_at + RESCREEN_SECONDS) {
        /* If the wait is still the same one, it keeps its onset. */
        tracker->capture.candidate = sample->candidate;
        start_capture(step, sample, TASK_SCREEN, 0);
    }
}

/* Times the confirming capture so that its window ends at the deadline. */
static void check_suspicion(Step *step, const SampleEvent *sample)
{
    HangTracker *tracker = step->tracker;
    const TrackerContext *context = &sample->context;
    const DiagnosisSummary *diagnosis = &tracker->diagnosis;
    bool is_server = is_server_hang(diagnosis);
    double remaining = get_deadline(tracker, context, diagnosis) - step->now;
    double max_window = is_server              ? MAX_SERVER_WINDOW_SECONDS
                        : diagnosis->is_proven ? 0
                                               : MAX_WINDOW_SECONDS;
    double min_window = MIN(max_window, MIN(get_timeout(context, diagnosis), MIN_WINDOW_SECONDS));
    if (is_server && is_server_responsive(&context->serving, step->now))
        clear_suspicion(tracker);
    else if (!is_server && remaining > DISTANT_DEADLINE_SECONDS)
        check_distant_suspicion(step, sample);
    else if (remaining <= max_window + DEADLINE_TOLERANCE_SECONDS)
        start_capture(step, sample, TASK_CONFIRM, MAX(remaining, min_window));
}

static void check_recovery(Step *step, const SampleEvent *sample)
{
    HangTracker *tracker = step->tracker;
    const TrackerContext *context = &sample->context;
    if (context->incident.timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER &&
        is_server_responsive(&context->serving, step->now) && !context->serving.is_stopped) {
        leave_incident(step, true);
        tracker->verdict = VERDICT_NONE;
        return;
    }
    HangCandidate candidate = sample->candidate;
    candidate.signature = candidate.signature ?: SIGNATURE_WORKING;
    candidate.is_routine = false;
    bool is_recheck_due = sample->job_count < MAX_JOBS_FOR_RECHECK &&
                          (tracker->state == TRACKER_RECOVERING ||
                           recheck_cache_allows_capture(&tracker->recheck_cache, &candidate,
                                                        sample->roamed_at > 0, step->now));
    if (!is_recheck_due && !tracker->is_capture_requested)
        return;
    tracker->capture.candidate = candidate;
    tracker->onset = step->now;
    bool needs_no_window = tracker->is_capture_requested && tracker->diagnosis.is_proven;
    start_capture(step, sample, TASK_CONFIRM, needs_no_window ? 0 : MIN_WINDOW_SECONDS);
}

static void handle_sample(Step *step, const SampleEvent *sample)
{
    const HangTracker *tracker = step->tracker;
    if (tracker->capture.is_running)
        return;
    if (tracker->fault.needs_capture) {
        start_capture(step, sample, TASK_CONFIRM, 0);
        return;
    }
    switch (tracker->state) {
    case TRACKER_HEALTHY:
        if (!check_display_server(step, sample))
            check_candidate(step, sample);
        break;
    case TRACKER_SUSPECTED:
    case TRACKER_HUNG_SUSPECTED:
        check_suspicion(step, sample);
        break;
    case TRACKER_HUNG:
    case TRACKER_RECOVERING:
        check_recovery(step, sample);
        break;
    case TRACKER_SAVING:
        break;
    }
}

/* Captures */

static void handle_capture_start(Step *step, const CapturePlan *plan)
{
    HangTracker *tracker = step->tracker;
    tracker->capture.is_running = true;
    tracker->capture.plan = *plan;
    tracker->capture.started_at = step->now;
    tracker->fault.needs_capture = false;
}

static void handle_no_hang(Step *step, const DiagnosisSummary *diagnosis)
{
    HangTracker *tracker = step->tracker;
    if (is_in_incident(tracker) && diagnosis->kind == VERDICT_NONE) {
        set_clean_capture_count(tracker, tracker->clean_capture_count + 1);
        if (tracker->clean_capture_count < CLEAN_CAPTURES_TO_RECOVER)
            return;
        leave_incident(step, true);
    }
    emit_action(step, ACTION_NOTE_SERVER_HEALTHY);
    set_verdict(step, diagnosis->kind, !diagnosis->may_change_unseen);
}

/* A different wait from the suspected one is known to be only as old as this capture's window. */
static void update_onset(Step *step, const DiagnosisSummary *diagnosis)
{
    HangTracker *tracker = step->tracker;
    if (is_suspected(tracker) && tracker->diagnosis.state &&
        tracker->diagnosis.state != diagnosis->state && !diagnosis->is_proven)
        tracker->onset = step->now - tracker->capture.plan.window;
    if (diagnosis->quiet_seconds > 0)
        tracker->onset = step->now - diagnosis->quiet_seconds;
}

static bool is_confirmed(const Step *step, const TrackerContext *context,
                         const DiagnosisSummary *diagnosis)
{
    const HangTracker *tracker = step->tracker;
    const CapturePlan *plan = &tracker->capture.plan;
    bool has_persisted =
        plan->task == TASK_CONFIRM && (is_suspected(tracker) || is_server_hang(diagnosis));
    bool is_proven_deadlock = diagnosis->is_proven && diagnosis->kind == VERDICT_DEADLOCK;
    return (has_persisted || is_proven_deadlock) && plan->subject == diagnosis->filed_under &&
           step->now + DEADLINE_TOLERANCE_SECONDS >= get_deadline(tracker, context, diagnosis);
}

/* For a hang that nobody has saved. */
static void save_or_suspect(Step *step, const TrackerContext *context, const IncidentMatch *match,
                            const DiagnosisSummary *diagnosis)
{
    HangTracker *tracker = step->tracker;
    const CapturePlan *plan = &tracker->capture.plan;
    if (!plan->fault_names_client)
        update_onset(step, diagnosis);
    bool is_retry = match->is_reported && plan->subject == match->pid;
    if (plan->fault_names_client || is_retry || is_confirmed(step, context, diagnosis)) {
        join_incident(step, match, diagnosis->kind);
        tracker->state = TRACKER_SAVING;
        emit_action(step, ACTION_SAVE_BUNDLE);
    } else {
        raise_suspicion(tracker);
    }
}

static void handle_hang(Step *step, const DiagnosisEvent *event)
{
    HangTracker *tracker = step->tracker;
    const CapturePlan *plan = &tracker->capture.plan;
    const DiagnosisSummary *diagnosis = &event->summary;
    const IncidentMatch *match = &event->match;
    TrackerContext context = event->context;
    /* It has been seen healthy since, so a hang at another location is another incident. */
    if (tracker->clean_capture_count > 0 &&
        diagnosis->location_hash != context.incident.location_hash) {
        leave_incident(step, true);
        match = &event->match_after_leaving;
    }
    set_clean_capture_count(tracker, 0);
    if (is_server_hang(diagnosis)) {
        add_action(step, (TrackerAction){ACTION_NOTE_SERVER_HUNG, .onset = tracker->onset});
        /* The deadline below needs that action's effect: start-up time is no part of the hang. */
        if (context.serving.is_starting) {
            context.serving.served_at = tracker->onset;
            context.serving.starved_seconds = 0;
        }
    }

    if (diagnosis->ends_at_hang && event->is_filed_under_client && !plan->fault_names_client) {
        /* That client's own tracker saves it. */
        bool is_certain = plan->task == TASK_CONFIRM || match->pid;
        set_verdict(step, is_certain ? diagnosis->kind : VERDICT_NONE, false);
    } else if (match->is_claimed) {
        join_incident(step, match, diagnosis->kind);
    } else if (event->has_marker) {
        join_incident(step, match, diagnosis->kind);
        emit_action(step, ACTION_RESUME_INCIDENT);
    } else {
        save_or_suspect(step, &context, match, diagnosis);
    }
}

static void handle_diagnosis(Step *step, const DiagnosisEvent *event)
{
    HangTracker *tracker = step->tracker;
    if (verdict_is_hang(event->summary.kind))
        handle_hang(step, event);
    else
        handle_no_hang(step, &event->summary);
    tracker->diagnosis = event->summary;
    tracker->diagnosed_at = step->now;
    tracker->is_capture_requested = false;
}

static void finish_saving(Step *step, const CaptureEndEvent *event)
{
    if (!event->has_bundle && !event->is_client_alive) {
        leave_incident(step, false);
        return;
    }
    emit_action(step, event->has_bundle ? ACTION_REPORT_SAVED : ACTION_REPORT_UNSAVED);
    step->tracker->state = TRACKER_HUNG;
}

static void handle_capture_end(Step *step, const CaptureEndEvent *event)
{
    HangTracker *tracker = step->tracker;
    tracker->capture.is_running = false;
    tracker->is_capture_requested = false;
    if (tracker->state == TRACKER_SAVING)
        finish_saving(step, event);
    else if (event->has_failed && event->is_client_alive)
        emit_action(step, ACTION_LOG_FAILURE);

    if (event->has_failed) {
        /* Caching the state paces the retries. */
        set_verdict(step, tracker->verdict, false);
    } else {
        emit_action(step, ACTION_REVIEW_KILLS);
        emit_action(step, ACTION_REQUEST_SAMPLE);
    }
}

/* Faults */

static void handle_fault(Step *step, const FaultEvent *event)
{
    HangTracker *tracker = step->tracker;
    if (tracker->fault.names_client &&
        step->now - tracker->fault.reported_at < FAULT_REPEAT_SECONDS)
        return;
    tracker->fault.meaning = event->meaning;
    tracker->fault.reported_at = step->now;
    tracker->fault.names_client = tracker->fault.needs_capture = event->names_client;
    /* A wait that might only have been long now deserves an earlier capture. */
    if (is_suspected(tracker) && tracker->diagnosis.timeout_class == TIMEOUT_CLASS_LONG_WAIT)
        tracker->diagnosis.timeout_class = TIMEOUT_CLASS_STALL;
    if (event->names_client) {
        clear_suspicion(tracker);
        tracker->onset = step->now;
        emit_action(step, ACTION_REQUEST_SAMPLE);
    }
}

TrackerActions hang_tracker_handle_event(HangTracker *tracker, const TrackerEvent *event,
                                         double now)
{
    Step step = {.tracker = tracker, .now = now};
    switch (event->type) {
    case EVENT_SAMPLE:
        handle_sample(&step, &event->sample);
        break;
    case EVENT_CAPTURE_REQUESTED:
        tracker->is_capture_requested = true;
        break;
    case EVENT_CAPTURE_STARTED:
        handle_capture_start(&step, &event->started);
        break;
    case EVENT_DIAGNOSIS:
        handle_diagnosis(&step, &event->diagnosis);
        break;
    case EVENT_CAPTURE_ENDED:
        handle_capture_end(&step, &event->ended);
        break;
    case EVENT_FAULT:
        handle_fault(&step, &event->fault);
        break;
    case EVENT_CLIENT_REMOVED:
        leave_incident(&step, false);
        break;
    }
    return step.actions;
}
