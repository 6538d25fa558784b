#include "report/threads-json.h"

#include <math.h>

#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/model/activity.h"
#include "report/frames-json.h"
#include "report/thread-state-json.h"

static constexpr int64_t MAX_SMALL_NUMBER = 0xffff;

typedef struct {
    const Graph *graph;
    const Redactor *redactor;
    GHashTable *location_frames; /* A CodeLocation to its array of frames. */
} Writer;

/* Returns `frame`. The name of a file of code can be derived from an argument. */
static json_t *redact_frame(const Writer *writer, json_t *frame)
{
    redact_json(writer->redactor, json_object_get(frame, "module"));
    redact_json(writer->redactor, json_object_get(frame, "file"));
    return frame;
}

static json_t *location_json(const Writer *writer, const CodeLocation *location)
{
    json_t *frames = g_hash_table_lookup(writer->location_frames, location);
    if (frames)
        return frames;
    g_hash_table_insert(writer->location_frames, (CodeLocation *)location,
                        frames = location_frames_json(location));
    for (size_t i = 0; i < json_array_size(frames); i++)
        redact_frame(writer, json_array_get(frames, i));
    return frames;
}

static const char *get_language_key(Language language)
{
    switch (language) {
    case LANGUAGE_PYTHON:
        return "python";
    case LANGUAGE_NONE:
        break;
    }
    return "interpreted";
}

static json_t *runtime_frame_json(const Writer *writer, const Thread *thread, guint index)
{
    const SourceFrame *source =
        &g_array_index(thread->stack.runtime_frames, RuntimeFrame, index).source;
    return redact_frame(writer,
                        json_pack("{so sn so so sb}", "function", json_text(source->function),
                                  "module", "file", json_text(source->file), "line",
                                  source->line ? json_integer(source->line) : json_null(),
                                  get_language_key(thread->process->runtime.language), true));
}

/* Above the innermost runtime frame, the runtime's functions say what that is waiting in. */
static bool is_plumbing(const CodeLocation *location, bool is_innermost)
{
    return is_innermost && location->function ? location->is_runtime_dispatch
                                              : location->is_runtime_internal;
}

/* Frames are shared between threads, so one is copied before it is marked. */
static void mark(json_t *frames, size_t index, const char *key, json_t *value)
{
    json_t *marked = json_copy(json_array_get(frames, index));
    json_object_set_new(marked, key, value);
    json_array_set_new(frames, index, marked);
}

static void append_native(json_t *frames, const Writer *writer, const Frame *frame,
                          bool as_plumbing)
{
    size_t first = json_array_size(frames);
    json_array_extend(frames, location_json(writer, frame->location));
    size_t last = json_array_size(frames) - 1;
    if (frame->is_guessed)
        mark(frames, last, "guessed", json_true());
    if (frame->returns_from_signal)
        mark(
            frames, last, "signal",
            json_text_take(frame->signal ? text_signal_name(frame->signal) : g_strdup("a signal")));
    for (size_t i = first; as_plumbing && i <= last; i++)
        mark(frames, i, "plumbing", json_true());
}

static json_t *frames_json(const Writer *writer, const Thread *thread)
{
    const GArray *native = thread->stack.frames;
    const GArray *runtime = thread->stack.runtime_frames;
    json_t *frames = json_array();
    guint next = 0;
    for (guint i = 0; native && i < native->len; i++) {
        const Frame *frame = &g_array_index(native, Frame, i);
        bool is_evaluator = runtime && i + 1 < native->len &&
                            frame->location->module == thread->process->runtime.module;
        while (is_evaluator && next < runtime->len &&
               g_array_index(runtime, RuntimeFrame, next).anchor < frame[1].sp)
            json_array_append_new(frames, runtime_frame_json(writer, thread, next++));
        append_native(frames, writer, frame, runtime && is_plumbing(frame->location, next == 0));
    }
    while (runtime && next < runtime->len)
        json_array_append_new(frames, runtime_frame_json(writer, thread, next++));
    return frames;
}

static guint stack_hash(const void *thread)
{
    uint64_t hash = 0;
    FOR_EACH_VALUE(Frame, frame, ((const Thread *)thread)->stack.frames)
        hash = hash_mix(hash, (uintptr_t)frame->location);
    return (guint)hash;
}

static gboolean have_same_frames(const void *a, const void *b)
{
    const GArray *first = ((const Thread *)a)->stack.frames;
    const GArray *second = ((const Thread *)b)->stack.frames;
    for (guint i = 0; first->len == second->len && i < first->len; i++) {
        const Frame *one = &g_array_index(first, Frame, i);
        const Frame *other = &g_array_index(second, Frame, i);
        if (one->location != other->location || one->is_guessed != other->is_guessed ||
            one->signal != other->signal)
            return false;
    }
    return first->len == second->len;
}

/* Threads with one stack share one array, which is then formatted and grouped only once. */
static json_t *shared_frames_json(GHashTable *stacks, const Writer *writer, Thread *thread)
{
    if (!thread->stack.frames || thread->stack.runtime_frames)
        return frames_json(writer, thread);
    json_t *frames = g_hash_table_lookup(stacks, thread);
    if (!frames)
        g_hash_table_insert(stacks, thread, frames = frames_json(writer, thread));
    return json_incref(frames);
}

static json_t *kernel_frames_json(const Thread *thread)
{
    json_t *frames = json_array();
    for (guint i = 0; thread->kernel_frames && i < thread->kernel_frames->len; i++)
        json_array_append_new(
            frames, json_pack("{so}", "function", json_text(thread->kernel_frames->pdata[i])));
    return frames;
}

/* Any other value may be eight bytes of a key or of a string. */
static bool is_address_or_small_number(const Maps *maps, uint64_t value)
{
    int64_t number = value <= UINT32_MAX ? (int32_t)value : (int64_t)value;
    return (number >= -MAX_SMALL_NUMBER && number <= MAX_SMALL_NUMBER) ||
           (maps && (maps_find(maps, value) || maps_find(maps, value - 1)));
}

static json_t *registers_json(const Registers *registers, const Maps *maps)
{
    json_t *values = json_object();
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (registers_has(registers, i) && (i == registers->abi->pc || i == registers->abi->sp ||
                                            is_address_or_small_number(maps, registers->value[i])))
            json_object_set_new_nocheck(values, registers->abi->register_names[i],
                                        json_hex(registers->value[i]));
    return values;
}

static json_t *hot_spots_json(const Writer *writer, const Thread *thread)
{
    json_t *spots = thread->hot_spots ? json_array() : nullptr;
    FOR_EACH_VALUE(HotSpot, spot, thread->hot_spots) {
        json_t *entry =
            frame_json(spot->location, &(SourceFrame){.function = spot->location->function});
        json_object_set_new(entry, "samples", json_integer(spot->samples));
        json_array_append_new(spots, redact_frame(writer, entry));
    }
    return spots;
}

static json_t *signals_json(const Thread *thread)
{
    json_t *signals = json_array();
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        uint32_t count = thread->last.activity.signals[i] - thread->first.activity.signals[i];
        if (count > 0)
            json_array_append_new(signals,
                                  json_pack("{si so sI so}", "number", i + 1, "name",
                                            json_text_take(text_signal_name(i + 1)), "count",
                                            (json_int_t)count, "per_second",
                                            json_measure(count / thread->process->seconds)));
    }
    return signals;
}

static json_t *ioctls_json(const Thread *thread)
{
    const struct ioctl_activity *before = &thread->first.activity.ioctl;
    const struct ioctl_activity *after = &thread->last.activity.ioctl;
    json_t *ioctls = json_pack("{sI sI sI so}", "count", (json_int_t)activity_ioctls(thread),
                               "errors", (json_int_t)(after->errors - before->errors), "restarts",
                               (json_int_t)(after->restarts - before->restarts), "per_second",
                               json_measure(activity_ioctls(thread) / thread->process->seconds));
    return ioctls;
}

static json_t *ioctl_in_flight_json(const Thread *thread, double now)
{
    const Wait *wait = &thread->wait;
    const DeviceWait *device = wait_get_device(wait);
    json_t *ioctl = thread_ioctl_json(&thread->last, now);
    if (ioctl)
        json_object_update_new(ioctl,
                               json_pack("{ss? so so so}", "name", device->ioctl_name, "device",
                                         json_text(device->path), "driver",
                                         json_text(device->driver), "timeout_seconds",
                                         json_measure(isinf(wait->timeout) ? NAN : wait->timeout)));
    return ioctl;
}

static void add_measurements(const Writer *writer, json_t *json, const Thread *thread)
{
    json_t *spots = hot_spots_json(writer, thread);
    json_object_set_new(json, "cpu_percent", json_measure(100 * activity_cpu_share(thread)));
    json_object_set_new(json, "registers",
                        registers_json(&thread->stack.registers, thread->process->maps));
    if (thread->blocked_seconds > 0)
        json_object_set_new(json, "blocked_seconds", json_measure(thread->blocked_seconds));
    json_t *in_flight = ioctl_in_flight_json(thread, writer->graph->snapshot->clocks.monotonic);
    if (in_flight)
        json_object_set_new(json, "ioctl", in_flight);
    if (spots)
        json_object_set_new(json, "hot_spots", spots);
    Messages messages = graph_node(writer->graph, thread)->messages;
    if (messages != MESSAGES_NONE)
        json_object_set_new(json, "messages",
                            json_string(messages == MESSAGES_MOVING ? "moving" : "awaited"));
    if (thread->last.has_activity) {
        json_object_set_new(json, "signals", signals_json(thread));
        json_object_set_new(json, "ioctls", ioctls_json(thread));
    }
}

json_t *report_threads(const Process *process, const Graph *graph, const Redactor *redactor)
{
    g_autoptr(GHashTable) made = g_hash_table_new_full(nullptr, nullptr, nullptr, json_release);
    g_autoptr(GHashTable) stacks =
        g_hash_table_new_full(stack_hash, have_same_frames, nullptr, json_release);
    const Writer *writer = &(Writer){graph, redactor, made};
    json_t *threads = json_array();
    FOR_EACH(Thread, thread, process->threads) {
        if (thread->last.state == 'X')
            continue;
        json_t *json = thread_json(&thread->last);
        json_object_set_new(json, "frames", shared_frames_json(stacks, writer, thread));
        json_object_set_new(json, "kernel_frames", kernel_frames_json(thread));
        if (!thread_has_exited(&thread->last) && !process->stat.is_kernel_thread)
            json_object_set_new(json, "complete", json_boolean(thread->stack.is_complete));
        if (graph && !process->is_private)
            add_measurements(writer, json, thread);
        json_array_append_new(threads, json);
    }
    return threads;
}
