/* The state machine that takes one client from a candidate, through captures, to an incident and
 * its end. It does no I/O and reads no clock: the caller passes each event with the time, and
 * performs the returned actions in order.
 *
 * State           Event                                          Next state
 * HEALTHY         sample: new candidate, or server not serving   (starts a capture)
 *                 diagnosis: hang                                SUSPECTED
 * SUSPECTED       sample: the deadline is near                   (starts a capture)
 *                 sample: it moved; diagnosis: no hang; error    HEALTHY
 * any             diagnosis: hang that has outlasted its timeout SAVING
 *                 diagnosis: hang that is already saved          HUNG
 *                 fault that names the client                    (starts a capture, to be saved)
 * SAVING          capture ended                                  HUNG; HEALTHY if it has exited
 * HUNG            sample: new candidate, or a recheck is due     (starts a capture)
 *                 sample: the display server serves again        HEALTHY
 *                 diagnosis: none                                RECOVERING
 *                 diagnosis: hang, of no saved incident          HUNG_SUSPECTED
 * HUNG_SUSPECTED  as SUSPECTED, but stays in its incident        HUNG, RECOVERING
 * RECOVERING      sample                                         (starts a capture)
 *                 diagnosis: none                                HEALTHY
 *                 diagnosis: hang at the same location           HUNG
 *                 diagnosis: hang at another location            as from HEALTHY
 *
 * At most one capture runs, in any state, and samples are ignored meanwhile. Its events are
 * CAPTURE_STARTED, at most one DIAGNOSIS, then CAPTURE_ENDED. */
#pragma once

#include "daemon/incident/recheck-cache.h"
#include "lib/ipc/request.h"

typedef enum {
    TRACKER_HEALTHY,
    TRACKER_SUSPECTED, /* The last diagnosis is a hang that has yet to outlast its timeout. */
    /* In the rest, the client is in an incident. */
    TRACKER_SAVING,
    TRACKER_HUNG,
    TRACKER_HUNG_SUSPECTED,
    TRACKER_RECOVERING,
} TrackerState;

typedef struct {
    Task task; /* TASK_SCREEN or TASK_CONFIRM. */
    double window;
    pid_t subject;
    double stuck_seconds;
    const char *fault; /* May be NULL. */
    bool fault_names_client;
} CapturePlan;

/* From the client's Serving. They mean nothing unless it is a display server. */
typedef struct {
    bool is_display_server;
    bool is_starting;
    bool is_stopped;
    double served_at;
    double starved_seconds;
} ServingFacts;

/* What the daemon knows when a sample or a diagnosis arrives. */
typedef struct {
    Thresholds thresholds;
    ServingFacts serving;
    /* How many hangs have recovered at the location of this diagnosis, or else of the last. */
    unsigned recovery_count;
    /* The client's incident, if it is in one. Another client may have opened or saved it. */
    struct {
        uint64_t location_hash;
        TimeoutClass timeout_class;
        bool is_saved;
    } incident;
} TrackerContext;

typedef struct {
    TrackerContext context;
    HangCandidate candidate; /* Includes those of the last diagnosis's `others`. */
    double roamed_at;        /* As detector_get_roam_time. */
    unsigned job_count;      /* In the whole daemon. */
} SampleEvent;

/* The open incident that a diagnosis belongs to. */
typedef struct {
    pid_t pid;        /* That it is filed under; 0 if there is no such incident. */
    bool is_own;      /* The client is in it. */
    bool is_claimed;  /* It is saved, or being saved. */
    bool is_reported; /* With or without a bundle. */
} IncidentMatch;

typedef struct {
    TrackerContext context;
    DiagnosisSummary summary;
    IncidentMatch match;
    IncidentMatch match_after_leaving; /* Differs if leaving would close the client's incident. */
    bool has_marker;                   /* An earlier daemon saved this hang. */
    bool is_filed_under_client;        /* `summary.filed_under` has a tracker of its own. */
} DiagnosisEvent;

typedef struct {
    bool has_failed;
    bool has_bundle;
    bool is_client_alive; /* And the daemon is not stopping. */
} CaptureEndEvent;

typedef struct {
    const char *meaning; /* Must outlive the tracker. */
    bool names_client;   /* Else it only names the client's GPU. */
} FaultEvent;

typedef enum {
    EVENT_SAMPLE,
    EVENT_CAPTURE_REQUESTED, /* For a new diagnosis, however recent the last one is. */
    EVENT_CAPTURE_STARTED,
    EVENT_DIAGNOSIS,
    EVENT_CAPTURE_ENDED,
    EVENT_FAULT,
    EVENT_CLIENT_REMOVED,
} TrackerEventType;

typedef struct {
    TrackerEventType type;
    union {
        SampleEvent sample;
        CapturePlan started;
        DiagnosisEvent diagnosis;
        CaptureEndEvent ended;
        FaultEvent fault;
    };
} TrackerEvent;

typedef enum {
    /* Answer with EVENT_CAPTURE_STARTED, or not at all: the next sample then asks again. */
    ACTION_START_CAPTURE,
    ACTION_REQUEST_SAMPLE, /* Send EVENT_SAMPLE now. */

    /* These three refer to the event's diagnosis. */
    ACTION_JOIN_INCIDENT,
    ACTION_RESUME_INCIDENT, /* From its marker. */
    ACTION_SAVE_BUNDLE,     /* From the running capture. */
    ACTION_CANCEL_SAVE,     /* Another client may then save the incident. */
    ACTION_LEAVE_INCIDENT,

    /* These four refer to the capture that has ended. */
    ACTION_REPORT_SAVED,
    ACTION_REPORT_UNSAVED,
    ACTION_LOG_FAILURE,
    ACTION_REVIEW_KILLS,

    ACTION_NOTE_SERVER_HEALTHY,
    ACTION_NOTE_SERVER_HUNG,
    ACTION_RESET_ROAMING,
} TrackerActionType;

typedef struct {
    TrackerActionType type;
    union {
        CapturePlan plan;   /* ACTION_START_CAPTURE */
        bool has_recovered; /* ACTION_LEAVE_INCIDENT */
        double onset;       /* ACTION_NOTE_SERVER_HUNG */
    };
} TrackerAction;

static constexpr size_t MAX_TRACKER_ACTIONS = 8;

typedef struct {
    TrackerAction items[MAX_TRACKER_ACTIONS];
    size_t count;
} TrackerActions;

/* Initialize with `{.pid = pid}`. Callers may read it; only hang_tracker_handle_event writes. */
typedef struct {
    pid_t pid;
    TrackerState state;
    VerdictKind verdict; /* The confirmed hang's kind, else VERDICT_NONE or VERDICT_STOPPED. */
    double onset;        /* When the suspected hang began. */
    unsigned clean_capture_count; /* Consecutive, within the incident. */
    RecheckCache recheck_cache;

    DiagnosisSummary diagnosis; /* The last one; zeros before the first. */
    double diagnosed_at;

    /* The running capture, or else the last one. */
    struct {
        bool is_running;
        CapturePlan plan;
        HangCandidate candidate; /* That led to it. */
        double started_at;
    } capture;
    bool is_capture_requested;

    /* The last that the driver of one of the client's GPUs reported. */
    struct {
        const char *meaning;
        double reported_at;
        bool names_client;
        bool needs_capture;
    } fault;
} HangTracker;

/* `now` is in seconds, positive and monotonic. */
[[nodiscard]] TrackerActions hang_tracker_handle_event(HangTracker *tracker,
                                                       const TrackerEvent *event, double now);
/* The `settle` with which to compute a sample's candidate. */
double hang_tracker_get_settle_seconds(const Thresholds *thresholds);
