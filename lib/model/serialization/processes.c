/* Processes. */
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/model/serialization/codecs.h"

static json_t *encode_threads(const Codec *, const void *value, void *context)
{
    json_t *array = json_array();
    FOR_EACH(Thread, thread, *(GPtrArray *const *)value)
        json_array_append_new(array, codec_encode(&thread_codec, thread, context));
    return array;
}

static bool decode_threads(const Codec *, const json_t *json, void *value, void *data,
                           GError **error)
{
    SnapshotContext *context = data;
    Process *process = (void *)((char *)value - offsetof(Process, threads));
    g_hash_table_remove_all(context->threads);
    for (size_t i = 0; i < json_array_size(json); i++) {
        Thread *thread = snapshot_add_thread(context->snapshot, process, &(ThreadState){});
        thread->wait.timeout = 0;
        if (!codec_decode(&thread_codec, json_array_get(json, i), thread, context, error)) {
            g_prefix_error(error, "[%zu]", i);
            return false;
        }
        g_hash_table_insert(context->threads, GINT_TO_POINTER(thread->tid), thread);
    }
    return json_array_size(json) > 0 || fail(error, " is not an array with at least one element");
}

static const Codec threads_codec = {encode_threads, decode_threads, .size = sizeof(GPtrArray *)};

static json_t *encode_thread_reference(const Codec *, const void *value, void *)
{
    return json_integer((*(const Thread *const *)value)->tid);
}

static bool decode_thread_reference(const Codec *, const json_t *json, void *value, void *context,
                                    GError **error)
{
    const Thread **thread = (const Thread **)value;
    *thread = g_hash_table_lookup(((SnapshotContext *)context)->threads,
                                  GINT_TO_POINTER(json_integer_value(json)));
    return *thread || fail(error, " is not a thread of the process");
}

static const Codec thread_reference_codec = {encode_thread_reference, decode_thread_reference,
                                             .size = sizeof(Thread *)};

static json_t *encode_maps(const Codec *, const void *value, void *context)
{
    return codec_encode(&codec_owned_string, (const void *)&(*(Maps *const *)value)->text, context);
}

static bool decode_maps(const Codec *, const json_t *json, void *value, void *context,
                        GError **error)
{
    char *text = nullptr;
    if (!codec_decode(&codec_owned_string, json, (void *)&text, context, error))
        return false;
    *(Maps **)value = maps_parse(text);
    return true;
}

static const Codec maps_codec = {encode_maps, decode_maps, .size = sizeof(Maps *)};

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = ((const CodeLocation *)a)->address;
    uint64_t second = ((const CodeLocation *)b)->address;
    return (first > second) - (first < second);
}

static json_t *encode_sites(const Codec *, const void *value, void *context)
{
    json_t *array = json_array();
    g_autoptr(GList) sites =
        g_list_sort(g_hash_table_get_values(*(GHashTable *const *)value), compare_addresses);
    for (const GList *link = sites; link; link = link->next)
        json_array_append_new(
            array, codec_encode(&location_reference_codec, (const void *)&link->data, context));
    return array;
}

static bool decode_sites(const Codec *, const json_t *json, void *value, void *context,
                         GError **error)
{
    GHashTable *sites = *(GHashTable **)value = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < json_array_size(json); i++) {
        CodeLocation *location = nullptr;
        if (!location_reference_codec.decode(nullptr, json_array_get(json, i), (void *)&location,
                                             context, error))
            return false;
        g_hash_table_insert(sites, GSIZE_TO_POINTER(location->address), location);
    }
    return json_is_array(json) || fail(error, " is not an array");
}

static const Codec sites_codec = {encode_sites, decode_sites, .size = sizeof(GHashTable *)};

static const Field proc_stat_fields[] = {
    FIELD(ProcStat, name),
    FIELD(ProcStat, state),
    FIELD(ProcStat, parent),
    FIELD(ProcStat, is_kernel_thread),
    FIELD(ProcStat, forked_without_exec),
    FIELD(ProcStat, thread_count),
    FIELD(ProcStat, start_ticks),
    FIELD(ProcStat, is_32_bit),
};
static const Codec proc_stat_codec = {STRUCT_CODEC(ProcStat, proc_stat_fields)};

static const Field descriptor_fields[] = {
    FIELD(Descriptor, fd),
    REQUIRED(Descriptor, target),
    FIELD(Descriptor, device),
};
static const Codec descriptor_codec = {STRUCT_CODEC(Descriptor, descriptor_fields)};

static const Field relative_fields[] = {
    FIELD(Relative, pid),
    FIELD(Relative, name),
    FIELD(Relative, has_exited),
    FIELD(Relative, status),
};
static const Codec relative_codec = {STRUCT_CODEC(Relative, relative_fields)};

static const Field connection_fields[] = {
    FIELD(Connection, pid),
    FIELD(Connection, socket),
    FIELD(Connection, is_muted),
    FIELD(Connection, has_request),
};
static const Codec connection_codec = {STRUCT_CODEC(Connection, connection_fields)};

static const Field failed_child_fields[] = {
    FIELD(FailedChild, pid),
    FIELD(FailedChild, status),
    FIELD(FailedChild, age_seconds),
};
static const Codec failed_child_codec = {STRUCT_CODEC(FailedChild, failed_child_fields)};

static const Field bus_client_fields[] = {
    FIELD(BusClient, pid),       FIELD(BusClient, has_unread_call), FIELD(BusClient, ran_at_call),
    FIELD(BusClient, is_active), FIELD(BusClient, has_left_loop),
};
static const Codec bus_client_codec = {STRUCT_CODEC(BusClient, bus_client_fields)};

static const Field bus_call_fields[] = {
    FIELD(BusCall, tid),
    FIELD(BusCall, timeout),
    FIELD_OF(BusCall, clients, VALUE_ARRAY(&bus_client_codec)),
};
static const Codec bus_call_codec = {STRUCT_CODEC(BusCall, bus_call_fields)};

static const Field change_fields[] = {
    FIELD(Change, address),      FIELD_ARRAY(Change, values, &codec_int64),
    FIELD(Change, word_before),  FIELD_OF(Change, stack_of, &thread_reference_codec),
    FIELD(Change, is_static),    FIELD(Change, is_shared),
    FIELD(Change, is_unreached),
};
static const Codec change_codec = {STRUCT_CODEC(Change, change_fields)};

static bool is_valid_memory_watch(const void *value)
{
    return ((const MemoryWatch *)value)->copy_count <= MAX_MEMORY_COPIES;
}

static const Field memory_watch_fields[] = {
    FIELD_OF(MemoryWatch, changes, VALUE_ARRAY(&change_codec)),
    FIELD(MemoryWatch, copy_count),
    FIELD(MemoryWatch, overflowed),
    FIELD(MemoryWatch, unreached_overflowed),
    FIELD(MemoryWatch, holds_deadline),
};
static const Codec memory_watch_codec = {STRUCT_CODEC(MemoryWatch, memory_watch_fields),
                                         .is_valid = is_valid_memory_watch};

static const char *const language_names[] = {
    [LANGUAGE_NONE] = "none",
    [LANGUAGE_PYTHON] = "python",
};
static const Codec language_codec = {ENUM_CODEC(Language, language_names)};

static const Field language_runtime_fields[] = {
    FIELD_OF(LanguageRuntime, language, &language_codec),
    FIELD(LanguageRuntime, module),
};
static const Codec language_runtime_codec = {
    STRUCT_CODEC(LanguageRuntime, language_runtime_fields)};

/* `memory` refers to `threads`, and so comes after it. */
static const Field process_fields[] = {
    REQUIRED(Process, pid),
    FIELD_OF(Process, stat, &proc_stat_codec),
    FIELD(Process, status),
    FIELD(Process, owner),
    FIELD(Process, user),
    FIELD(Process, is_frozen),
    FIELD(Process, is_private),
    FIELD_OF(Process, maps, &maps_codec),
    FIELD_OF(Process, descriptors,
             VALUE_ARRAY(&descriptor_codec, .clear_element = descriptor_clear)),
    REQUIRED_OF(Process, traits, &client_traits_codec),
    FIELD(Process, exe),
    FIELD_OF(Process, runtime, &language_runtime_codec),
    FIELD(Process, command),
    FIELD(Process, environment),
    FIELD(Process, preloads),
    FIELD(Process, job),
    FIELD_OF(Process, children, VALUE_ARRAY(&relative_codec)),
    FIELD_OF(Process, parents, VALUE_ARRAY(&relative_codec)),
    FIELD_OF(Process, tracer, &relative_codec),
    FIELD_OF(Process, failed_child, &failed_child_codec),
    FIELD(Process, display_pid),
    FIELD(Process, has_unread_requests),
    FIELD(Process, awaited_signals),
    FIELD(Process, has_timer),
    FIELD(Process, timer_signals),
    REQUIRED_OF(Process, threads, &threads_codec),
    FIELD(Process, seconds),
    FIELD(Process, threads_changed),
    FIELD(Process, counts_calls),
    FIELD_OF(Process, memory, &memory_watch_codec),
    FIELD_OF(Process, first_use, &gpu_use_codec),
    FIELD_OF(Process, last_use, &gpu_use_codec),
    FIELD_OF(Process, device_state, &device_state_codec),
    FIELD_OF(Process, reported_state, &device_state_codec),
    FIELD_OF(Process, fences, VALUE_ARRAY(&fence_codec)),
    FIELD_OF(Process, agent_state, &agent_state_codec),
    FIELD(Process, first_completions),
    FIELD_OF(Process, sites, &sites_codec),
    FIELD_OF(Process, bus_call, &bus_call_codec),
    FIELD_OF(Process, connections, VALUE_ARRAY(&connection_codec)),
    FIELD(Process, has_served),
    FIELD_OF(Process, waiters, VALUE_ARRAY(&relative_codec)),
    FIELD_OF(Process, also_stuck, VALUE_ARRAY(&relative_codec)),
};
const Codec process_codec = {STRUCT_CODEC(Process, process_fields)};
