#include "report/agent-json.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/each.h"
#include "lib/model/agent-state.h"

enum {
    MAX_WAITS = 16,
    MAX_RECENT_CALLS = 16,
};

typedef struct {
    const AgentState *agent_state;
    const AgentStateView *view;
} Source;

static json_t *number_json(uint64_t number)
{
    return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

static json_t *age_json(Source source, uint64_t time_ns)
{
    return json_measure(agent_get_age(time_ns, source.view->now));
}

static json_t *format_site(Source source, const AgentSite *site)
{
    return source.view->site_json ? source.view->site_json(source.view->data, site) : nullptr;
}

static pid_t tid_of(Source source, pid_t tid)
{
    return source.view->outer_tid ? source.view->outer_tid(source.view->data, tid) : tid;
}

/* A long list starts at its end, so this goes backwards, and keeps to the last that are live. */
static json_t *waits_json(Source source, const AgentWait *waits, size_t count)
{
    json_t *array = json_array();
    for (size_t steps = 0; count > 0 && steps < AGENT_RECORDS && json_array_size(array) < MAX_WAITS;
         steps++) {
        AgentWait wait = waits[--count];
        const AgentRecord *on = agent_get_record(source.agent_state, wait.on);
        if (on && on->kind == RECORD_MORE_WAITS) {
            waits = on->waits;
            count = AGENT_WAITS;
        } else if (on) {
            json_array_insert_new(
                array, 0,
                json_pack("{so so*}", "object",
                          json_text_take(agent_describe_record(source.agent_state, on)), "value",
                          on->kind == RECORD_TIMELINE ? number_json(wait.value) : nullptr));
        }
    }
    return array;
}

static const char *fence_state(const AgentRecord *fence)
{
    if (fence->flags & (FLAG_SIGNALLED | FLAG_SUBMITTED))
        return fence->flags & FLAG_SIGNALLED ? "signalled" : "submitted";
    return fence->flags & FLAG_EXTERNAL ? "external" : "unsubmitted";
}

static json_t *particulars_json(Source source, const AgentRecord *record)
{
    const AgentRecord *queue = agent_get_record(source.agent_state, record->queue);
    switch (record->kind) {
    case RECORD_QUEUE:
        return json_pack("{sb so}", "out_of_order", record->flags & FLAG_OUT_OF_ORDER,
                         "outstanding", number_json(record->value));
    case RECORD_USER_EVENT:
        return json_pack("{sb}", "released", record->flags & FLAG_RELEASED);
    case RECORD_FENCE:
        return json_pack("{ss}", "state", fence_state(record));
    case RECORD_TIMELINE:
        return json_pack("{so so}", "value", number_json(record->value), "submitted_value",
                         number_json(record->promised));
    case RECORD_COMMAND:
    case RECORD_SUBMISSION:
        return json_pack("{so* so* so* so* so so}", "launches",
                         record->launches > 1 ? json_integer(record->launches) : nullptr,
                         "may_have_finished",
                         record->flags & FLAG_UNWATCHED ? json_true() : nullptr, "kernel",
                         *record->name ? json_text(record->name) : nullptr, "queue",
                         queue ? number_json(queue->number) : nullptr, "waits",
                         waits_json(source, record->waits, AGENT_WAITS), "signals",
                         waits_json(source, &record->signal, 1));
    case RECORD_FREE:
    case RECORD_CONTEXT:
    case RECORD_MORE_WAITS:
    case RECORD_KINDS:
        break;
    }
    return json_object();
}

static json_t *records_json(Source source, RecordKind kind)
{
    g_autoptr(GPtrArray) records = agent_list_by_age(source.agent_state, kind, kind);
    g_ptr_array_set_size(records, (int)MIN(records->len, AGENT_MAX_LISTED));
    json_t *array = json_array();
    FOR_EACH(AgentRecord, record, records) {
        json_t *json = json_pack(
            "{so so so so so*}", "name",
            json_text_take(agent_describe_record(source.agent_state, record)), "number",
            number_json(record->number), "call", json_text(record->call.text),
            kind == RECORD_QUEUE ? "unchanged_seconds" : "seconds",
            age_json(source, record->since_ns), "site", format_site(source, &record->site));
        json_object_update_new(json, particulars_json(source, record));
        json_array_append_new(array, json);
    }
    return array;
}

static json_t *call_json(Source source, const AgentCall *call, pid_t tid)
{
    return json_pack("{so so* so}", "call", json_text(call->name.text), "tid",
                     tid ? json_integer(tid_of(source, tid)) : nullptr, "seconds",
                     age_json(source, call->time_ns));
}

static json_t *open_calls_json(Source source)
{
    json_t *array = json_array();
    for (const AgentThread *thread = source.agent_state->threads;
         thread < source.agent_state->threads + AGENT_THREADS; thread++) {
        if (!(thread->flags & CALL_IS_OPEN))
            continue;
        json_t *call = call_json(source, agent_get_newest_call(thread), thread->tid);
        json_object_set_new(
            call, "waits",
            waits_json(source, thread->waits, thread->flags & CALL_BLOCKS ? AGENT_WAITS : 0));
        if (thread->flags & CALL_POLLS)
            json_object_set_new(call, "polls", json_true());
        json_array_append_new(array, call);
    }
    return array;
}

/* The positions in a ring of `size` that still hold one of `count` entries, oldest first. */
#define FOR_EACH_IN_RING(at, count, size)                                                          \
    for (uint64_t left = MIN(count, size), (at);                                                   \
         left > 0 && ((at) = ((count) - left) % (size), true); left--)

typedef struct {
    const AgentCall *call;
    const AgentThread *thread;
} Made;

/* The clock is coarse. Within a tick, threads that are still in a call go last, to be kept. */
static int compare_times(const void *a, const void *b)
{
    const Made *first = a, *second = b;
    if (first->call->time_ns != second->call->time_ns)
        return first->call->time_ns > second->call->time_ns ? 1 : -1;
    return (int)(first->thread->flags & CALL_IS_OPEN) - (int)(second->thread->flags & CALL_IS_OPEN);
}

static json_t *recent_calls_json(Source source)
{
    g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(Made));
    for (const AgentThread *thread = source.agent_state->threads;
         thread < source.agent_state->threads + AGENT_THREADS; thread++)
        FOR_EACH_IN_RING(at, thread->call_count, AGENT_RECENT_CALLS)
            g_array_append_val(calls, ((Made){&thread->calls[at], thread}));
    g_array_sort(calls, compare_times);
    json_t *array = json_array();
    for (guint i = calls->len - MIN(calls->len, MAX_RECENT_CALLS); i < calls->len; i++)
        json_array_append_new(array, call_json(source, g_array_index(calls, Made, i).call,
                                               g_array_index(calls, Made, i).thread->tid));
    return array;
}

static json_t *errors_json(Source source)
{
    json_t *array = json_array();
    FOR_EACH_IN_RING(at, source.agent_state->error_count, AGENT_ERRORS) {
        const AgentError *error = &source.agent_state->errors[at];
        json_t *json = call_json(source, &error->call, error->tid);
        json_object_update_new(json,
                               json_pack("{so si so*}", "error", json_text(error->name), "code",
                                         error->code, "site", format_site(source, &error->site)));
        json_array_append_new(array, json);
    }
    return array;
}

static json_t *builds_json(Source source)
{
    json_t *array = json_array();
    FOR_EACH_IN_RING(at, source.agent_state->build_count, AGENT_BUILDS) {
        const AgentBuild *build = &source.agent_state->builds[at];
        json_t *json = call_json(source, &build->call, 0);
        json_object_update_new(json, json_pack("{sI so so*}", "code", (json_int_t)build->code,
                                               "log", json_text(build->log), "site",
                                               format_site(source, &build->site)));
        json_array_append_new(array, json);
    }
    return array;
}

static json_t *devices_json(const AgentState *agent_state)
{
    json_t *array = json_array();
    for (const AgentDevice *device = agent_state->devices;
         device < agent_state->devices + agent_state->device_count; device++)
        json_array_append_new(array,
                              json_pack("{so so so}", "api", json_text(device->api), "platform",
                                        json_text(*device->platform ? device->platform : nullptr),
                                        "name", json_text(device->name)));
    return array;
}

json_t *agent_state_json(const AgentState *agent_state, const AgentStateView *view)
{
    static const char *const keys[RECORD_KINDS] = {
        [RECORD_CONTEXT] = "contexts",       [RECORD_QUEUE] = "queues",
        [RECORD_USER_EVENT] = "user_events", [RECORD_FENCE] = "fences",
        [RECORD_TIMELINE] = "timelines",     [RECORD_COMMAND] = "commands",
        [RECORD_SUBMISSION] = "submissions",
    };
    if (!agent_state)
        return json_object();
    const Source source = {agent_state, view};
    json_t *presents = agent_state->presents
                           ? json_pack("{so so}", "count", number_json(agent_state->presents),
                                       "seconds", age_json(source, agent_state->presented_ns))
                           : nullptr;
    json_t *json =
        json_pack("{so so so so so so so so*}", "devices", devices_json(agent_state), "calls",
                  open_calls_json(source), "recent_calls", recent_calls_json(source), "errors",
                  errors_json(source), "builds", builds_json(source), "completed",
                  number_json(agent_state->completions), "unrecorded",
                  number_json(agent_state->unrecorded), "presents", presents);
    for (RecordKind kind = RECORD_CONTEXT; kind <= RECORD_SUBMISSION; kind++)
        json_object_set_new(json, keys[kind], records_json(source, kind));
    return json;
}

char *agent_describe_record(const AgentState *agent_state, const AgentRecord *record)
{
    static const char *const nouns[RECORD_KINDS] = {
        [RECORD_CONTEXT] = "context",
        [RECORD_QUEUE] = "queue",
        [RECORD_USER_EVENT] = "user event",
        [RECORD_FENCE] = "fence",
        [RECORD_TIMELINE] = "timeline semaphore",
        [RECORD_SUBMISSION] = "submission",
    };
    GString *text = g_string_new(nullptr);
    if (record->kind == RECORD_COMMAND)
        g_string_printf(text, "%s%s", *record->name ? "kernel " : "",
                        *record->name ? record->name : record->call.text);
    else
        g_string_printf(text, "%s %" PRIu64, nouns[record->kind], record->number);
    if (record->kind != RECORD_COMMAND && *record->name)
        g_string_append_printf(text, " \"%s\"", record->name);
    if (record->launches > 1)
        g_string_append_printf(text, " (%u launches)", record->launches);
    const AgentRecord *queue = agent_get_record(agent_state, record->queue);
    if (queue)
        g_string_append_printf(text, " on queue %" PRIu64, queue->number);
    return g_string_free(text, FALSE);
}
