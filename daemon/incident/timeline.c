#include "daemon/incident/timeline.h"

#include <errno.h>
#include <math.h>
#include <stddef.h>

#include "lib/base/error.h"

typedef enum {
    FIELD_BOOL,
    FIELD_INT,
    FIELD_HASH,
    FIELD_SECONDS,
    FIELD_TEXT,
    /* By name, so that recordings survive new enumerators. */
    FIELD_VERDICT,
    FIELD_TIMEOUT_CLASS,
    FIELD_TASK,
} FieldType;

typedef struct {
    TrackerEventType event_type;
    const char *key;
    FieldType type;
    size_t offset;
} Field;

#define FIELD(event_type, key, type, member) {event_type, key, type, offsetof(TrackerEvent, member)}
// NOLINTBEGIN(bugprone-macro-parentheses): `serving` is a member designator.
#define SERVING_FIELDS(event_type, serving)                                                        \
    FIELD(event_type, "is_display_server", FIELD_BOOL, serving.is_display_server),                 \
        FIELD(event_type, "is_starting", FIELD_BOOL, serving.is_starting),                         \
        FIELD(event_type, "is_stopped", FIELD_BOOL, serving.is_stopped),                           \
        FIELD(event_type, "served_at", FIELD_SECONDS, serving.served_at),                          \
        FIELD(event_type, "starved_seconds", FIELD_SECONDS, serving.starved_seconds)
// NOLINTEND(bugprone-macro-parentheses)

static const Field fields[] = {
    FIELD(EVENT_SAMPLE, "signature", FIELD_HASH, sample.candidate.signature),
    FIELD(EVENT_SAMPLE, "locks", FIELD_HASH, sample.candidate.locks),
    FIELD(EVENT_SAMPLE, "since", FIELD_SECONDS, sample.candidate.since),
    FIELD(EVENT_SAMPLE, "is_routine", FIELD_BOOL, sample.candidate.is_routine),
    FIELD(EVENT_SAMPLE, "roamed_at", FIELD_SECONDS, sample.roamed_at),
    SERVING_FIELDS(EVENT_SAMPLE, sample.context.serving),

    FIELD(EVENT_CAPTURE_STARTED, "task", FIELD_TASK, started.task),
    FIELD(EVENT_CAPTURE_STARTED, "window", FIELD_SECONDS, started.window),
    FIELD(EVENT_CAPTURE_STARTED, "subject", FIELD_INT, started.subject),

    FIELD(EVENT_DIAGNOSIS, "kind", FIELD_VERDICT, diagnosis.summary.kind),
    FIELD(EVENT_DIAGNOSIS, "timeout_class", FIELD_TIMEOUT_CLASS, diagnosis.summary.timeout_class),
    FIELD(EVENT_DIAGNOSIS, "grace_seconds", FIELD_SECONDS, diagnosis.summary.grace_seconds),
    FIELD(EVENT_DIAGNOSIS, "is_proven", FIELD_BOOL, diagnosis.summary.is_proven),
    FIELD(EVENT_DIAGNOSIS, "may_change_unseen", FIELD_BOOL, diagnosis.summary.may_change_unseen),
    FIELD(EVENT_DIAGNOSIS, "filed_under", FIELD_INT, diagnosis.summary.filed_under),
    FIELD(EVENT_DIAGNOSIS, "ends_at_hang", FIELD_BOOL, diagnosis.summary.ends_at_hang),
    FIELD(EVENT_DIAGNOSIS, "location_hash", FIELD_HASH, diagnosis.summary.location_hash),
    FIELD(EVENT_DIAGNOSIS, "state", FIELD_HASH, diagnosis.summary.state),
    FIELD(EVENT_DIAGNOSIS, "is_filed_under_client", FIELD_BOOL, diagnosis.is_filed_under_client),
    SERVING_FIELDS(EVENT_DIAGNOSIS, diagnosis.context.serving),

    FIELD(EVENT_CAPTURE_ENDED, "has_failed", FIELD_BOOL, ended.has_failed),
    FIELD(EVENT_CAPTURE_ENDED, "has_bundle", FIELD_BOOL, ended.has_bundle),
    FIELD(EVENT_CAPTURE_ENDED, "is_client_alive", FIELD_BOOL, ended.is_client_alive),

    FIELD(EVENT_FAULT, "meaning", FIELD_TEXT, fault.meaning),
    FIELD(EVENT_FAULT, "names_client", FIELD_BOOL, fault.names_client),
};

static const char *const event_names[] = {
    [EVENT_SAMPLE] = "sample",
    [EVENT_CAPTURE_REQUESTED] = "capture-requested",
    [EVENT_CAPTURE_STARTED] = "capture-started",
    [EVENT_DIAGNOSIS] = "diagnosis",
    [EVENT_CAPTURE_ENDED] = "capture-ended",
    [EVENT_FAULT] = "fault",
    [EVENT_CLIENT_REMOVED] = "client-removed",
};

static const char *const timeout_class_names[] = {
    [TIMEOUT_CLASS_DISPLAY_SERVER] = "display-server",
    [TIMEOUT_CLASS_DEADLOCK] = "deadlock",
    [TIMEOUT_CLASS_STALL] = "stall",
    [TIMEOUT_CLASS_LONG_WAIT] = "long-wait",
};
static_assert(G_N_ELEMENTS(timeout_class_names) == TIMEOUT_CLASS_COUNT);

FILE *timeline_open(void)
{
    const char *path = g_getenv("HANGWATCH_TIMELINE");
    FILE *timeline = path ? fopen(path, "ae") : nullptr;
    if (timeline)
        (void)setvbuf(timeline, nullptr, _IOLBF, 0);
    else if (path)
        complain("cannot open %s (HANGWATCH_TIMELINE): %s", path, g_strerror(errno));
    return timeline;
}

/* NULL for a zero. */
static json_t *format_field(FieldType type, const void *value)
{
    switch (type) {
    case FIELD_BOOL:
        return *(const bool *)value ? json_true() : nullptr;
    case FIELD_INT:
        return *(const int *)value ? json_integer(*(const int *)value) : nullptr;
    case FIELD_HASH:
        return *(const uint64_t *)value ? json_hex(*(const uint64_t *)value) : nullptr;
    case FIELD_SECONDS:
        return *(const double *)value != 0 ? json_measure(*(const double *)value) : nullptr;
    case FIELD_TEXT:
        return json_text(*(const char *const *)value);
    case FIELD_VERDICT:
        return json_string(verdict_kind_name(*(const VerdictKind *)value));
    case FIELD_TIMEOUT_CLASS:
        return json_string(timeout_class_names[*(const TimeoutClass *)value]);
    case FIELD_TASK:
        return json_string(*(const Task *)value == TASK_SCREEN ? "screen" : "confirm");
    }
    g_assert_not_reached();
}

void timeline_record_event(FILE *timeline, pid_t pid, const TrackerEvent *event, double now)
{
    if (!timeline)
        return;
    g_autoptr(json_t) line = json_pack("{so si ss}", "time", json_measure(now), "pid", pid, "event",
                                       event_names[event->type]);
    for (const Field *field = fields; field < fields + G_N_ELEMENTS(fields); field++) {
        json_t *value = field->event_type == event->type
                            ? format_field(field->type, (const char *)event + field->offset)
                            : nullptr;
        if (value)
            json_object_set_new(line, field->key, value);
    }
    g_autoptr(GString) text = json_format(line, false);
    (void)fputs(text->str, timeline);
}

/* -1 if `name` is not among them. */
static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (g_strcmp0(names[i], name) == 0)
            return (int)i;
    return -1;
}

static bool parse_field(FieldType type, const json_t *json, void *value)
{
    const char *text = json_string_value(json) ?: "";
    switch (type) {
    case FIELD_BOOL:
        *(bool *)value = json_is_true(json);
        return true;
    case FIELD_INT:
        *(int *)value = (int)json_integer_value(json);
        return true;
    case FIELD_HASH:
        *(uint64_t *)value = g_ascii_strtoull(text, nullptr, 16);
        return true;
    case FIELD_SECONDS:
        /* json_measure writes an infinite value as null. */
        *(double *)value = json_is_null(json) ? INFINITY : json_number_value(json);
        return true;
    case FIELD_TEXT:
        *(const char **)value = g_intern_string(text);
        return true;
    case FIELD_VERDICT:
        return verdict_kind_parse(text, value);
    case FIELD_TIMEOUT_CLASS: {
        int index = find_name(timeout_class_names, TIMEOUT_CLASS_COUNT, text);
        *(TimeoutClass *)value = MAX(index, 0);
        return index >= 0;
    }
    case FIELD_TASK:
        *(Task *)value = g_str_equal(text, "screen") ? TASK_SCREEN : TASK_CONFIRM;
        return true;
    }
    g_assert_not_reached();
}

bool timeline_parse_event(const json_t *line, TrackerEvent *event)
{
    int type = find_name(event_names, G_N_ELEMENTS(event_names), json_get_text(line, "event", ""));
    if (type < 0)
        return false;
    *event = (TrackerEvent){};
    event->type = type;
    for (const Field *field = fields; field < fields + G_N_ELEMENTS(fields); field++)
        if (field->event_type == event->type &&
            !parse_field(field->type, json_object_get(line, field->key),
                         (char *)event + field->offset))
            return false;
    return true;
}
