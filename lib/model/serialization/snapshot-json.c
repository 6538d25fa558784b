#include "lib/model/serialization/snapshot-json.h"

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/model/serialization/codecs.h"

static constexpr int SNAPSHOT_FORMAT = 1;
/* Diagnosis recurses once for each process on a wait chain. */
static constexpr size_t MAX_PROCESS_COUNT = 4096;

static json_t *encode_processes(const Codec *, const void *value, void *context)
{
    json_t *array = json_array();
    FOR_EACH(Process, process, *(GPtrArray *const *)value)
        json_array_append_new(array, codec_encode(&process_codec, process, context));
    return array;
}

static bool decode_processes(const Codec *, const json_t *json, void *, void *context,
                             GError **error)
{
    Snapshot *snapshot = ((SnapshotContext *)context)->snapshot;
    if (json_array_size(json) == 0 || json_array_size(json) > MAX_PROCESS_COUNT)
        return fail(error, " is not an array of 1 to %zu elements", MAX_PROCESS_COUNT);
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *entry = json_array_get(json, i);
        pid_t pid = (pid_t)json_get_int(entry, "pid");
        if (snapshot_find(snapshot, pid))
            return fail(error, "[%zu].pid is a duplicate", i);
        if (!codec_decode(&process_codec, entry, snapshot_add_process(snapshot, pid), context,
                          error)) {
            g_prefix_error(error, "[%zu]", i);
            return false;
        }
    }
    return true;
}

static const Codec processes_codec = {encode_processes, decode_processes,
                                      .size = sizeof(GPtrArray *)};

/* Only NVML's answer bears on a report. The other files are in the bundle, and may be binary. */
static json_t *encode_file_contents(const Codec *, const void *value, void *context)
{
    const DriverFile *file = (const void *)((const char *)value - offsetof(DriverFile, contents));
    return g_str_equal(file->name, NVML_FILE)
               ? codec_encode(&codec_owned_string, (const void *)&file->contents->str, context)
               : json_string("");
}

static bool decode_file_contents(const Codec *, const json_t *json, void *value, void *context,
                                 GError **error)
{
    g_autofree char *text = nullptr;
    bool is_decoded = codec_decode(&codec_owned_string, json, (void *)&text, context, error);
    *(GString **)value = g_string_new(text);
    return is_decoded;
}

static const Codec file_contents_codec = {encode_file_contents, decode_file_contents,
                                          .size = sizeof(GString *)};

static const Field driver_file_fields[] = {
    REQUIRED(DriverFile, name),
    REQUIRED_OF(DriverFile, contents, &file_contents_codec),
};
static const Codec driver_file_codec = {STRUCT_CODEC(DriverFile, driver_file_fields)};

static const Field clocks_fields[] = {
    FIELD(Clocks, monotonic),
    FIELD(Clocks, realtime),
    FIELD(Clocks, cycles),
    FIELD(Clocks, cycles_per_second),
};
static const Codec clocks_codec = {STRUCT_CODEC(Clocks, clocks_fields)};

static const Field system_info_fields[] = {
    FIELD(SystemInfo, kernel),
    FIELD(SystemInfo, machine),
    FIELD(SystemInfo, host),
};
static const Codec system_info_codec = {STRUCT_CODEC(SystemInfo, system_info_fields)};

static const Field logged_event_fields[] = {
    FIELD(LoggedEvent, time),
    FIELD_OF(LoggedEvent, event, &gpu_event_codec),
};
static const Codec logged_event_codec = {STRUCT_CODEC(LoggedEvent, logged_event_fields)};

static const Field gap_fields[] = {
    REQUIRED(Gap, what),
    REQUIRED(Gap, why),
};
static const Codec gap_codec = {STRUCT_CODEC(Gap, gap_fields)};

static const Field snapshot_fields[] = {
    REQUIRED_OF(Snapshot, processes, &processes_codec),
    FIELD(Snapshot, subject_pid),
    FIELD(Snapshot, is_screening),
    FIELD(Snapshot, stuck_seconds),
    FIELD_OF(Snapshot, clocks, &clocks_codec),
    FIELD(Snapshot, time_us),
    FIELD_OF(Snapshot, system, &system_info_codec),
    FIELD(Snapshot, history),
    REQUIRED(Snapshot, platforms),
    FIELD(Snapshot, blames_driver_threads),
    FIELD(Snapshot, fault),
    FIELD(Snapshot, fault_names_it),
    REQUIRED_OF(Snapshot, files,
                VALUE_ARRAY(&driver_file_codec, .clear_element = driver_file_clear)),
    REQUIRED_OF(Snapshot, events, VALUE_ARRAY(&logged_event_codec)),
    REQUIRED_OF(Snapshot, stuck_reads, &codec_string_array),
    FIELD(Snapshot, input_overflowed),
    REQUIRED_OF(Snapshot, gaps, VALUE_ARRAY(&gap_codec)),
};
static const Codec snapshot_codec = {STRUCT_CODEC(Snapshot, snapshot_fields)};

json_t *snapshot_to_json(const Snapshot *snapshot)
{
    g_autoptr(GPtrArray) locations = g_ptr_array_new();
    g_autoptr(GHashTable) indexes = g_hash_table_new(nullptr, nullptr);
    SnapshotContext context = {.locations = locations, .location_indexes = indexes};
    json_t *body = codec_encode(&snapshot_codec, snapshot, &context);
    json_t *table = json_array();
    /* The array grows as callees are reached. */
    for (guint i = 0; i < locations->len; i++)
        json_array_append_new(table, encode_struct(&location_codec, locations->pdata[i], &context));
    return json_pack("{si ss so so}", "snapshot_format", SNAPSHOT_FORMAT, "hangwatch",
                     HANGWATCH_VERSION, "snapshot", body, "locations", table);
}

static void location_free(void *item)
{
    CodeLocation *location = item;
    g_clear_pointer(&location->source, g_array_unref);
    g_free(location);
}

static bool decode_locations(const json_t *table, SnapshotContext *context, GError **error)
{
    for (size_t i = 0; i < json_array_size(table); i++)
        g_ptr_array_add(context->locations, g_new0(CodeLocation, 1));
    for (size_t i = 0; i < json_array_size(table); i++)
        if (!codec_decode(&location_codec, json_array_get(table, i), context->locations->pdata[i],
                          context, error)) {
            g_prefix_error(error, "a damaged snapshot: locations[%zu]", i);
            return false;
        }
    return true;
}

bool snapshot_from_json(const json_t *json, Snapshot *snapshot, GError **error)
{
    json_int_t format = json_get_int(json, "snapshot_format");
    if (format > SNAPSHOT_FORMAT)
        return fail(error, "it is in snapshot format %lld; install a newer hangwatch to read it",
                    format);
    if (format != SNAPSHOT_FORMAT)
        return fail(error, "not a snapshot; 'hangwatch dump --snapshot FILE' makes one, and "
                           "'hangwatch show' reads a bundle");
    snapshot_init_processes(snapshot);
    snapshot->locations = g_ptr_array_new_with_free_func(location_free);
    g_autoptr(GHashTable) threads = g_hash_table_new(nullptr, nullptr);
    SnapshotContext context = {snapshot, snapshot->locations, .threads = threads};
    if (!decode_locations(json_object_get(json, "locations"), &context, error))
        return false;
    if (codec_decode(&snapshot_codec, json_object_get(json, "snapshot"), snapshot, &context, error))
        return true;
    g_prefix_error(error, "a damaged snapshot, or one from a newer hangwatch: snapshot");
    return false;
}
