#include "lib/ipc/request.h"

#include "lib/base/codec.h"

static const char *const task_names[] = {
    [TASK_STACKS_TEXT] = "stacks-text", [TASK_STACKS_JSON] = "stacks-json", [TASK_DUMP] = "dump",
    [TASK_SCREEN] = "screen",           [TASK_CONFIRM] = "confirm",
};
static const Codec task_codec = {ENUM_CODEC(Task, task_names)};

static const Field store_limits_fields[] = {
    FIELD(StoreLimits, max_bundles),
    FIELD(StoreLimits, max_bytes),
    FIELD(StoreLimits, max_seconds),
    FIELD(StoreLimits, keep_free),
};
static const Codec store_limits_codec = {STRUCT_CODEC(StoreLimits, store_limits_fields)};

static const Field request_fields[] = {
    FIELD_OF(Request, task, &task_codec),
    REQUIRED(Request, pid),
    FIELD(Request, start_ticks),
    FIELD(Request, under),
    FIELD(Request, subject),
    FIELD(Request, reader),
    FIELD(Request, lent_fd_count),
    FIELD(Request, history_failure),
    FIELD(Request, probes_failure),
    FIELD(Request, with_core),
    FIELD(Request, with_snapshot),
    FIELD(Request, wants_location),
    FIELD(Request, window),
    FIELD(Request, stuck_seconds),
    FIELD(Request, has_served),
    FIELD(Request, suspects_driver),
    FIELD(Request, fault),
    FIELD(Request, fault_names_it),
    FIELD(Request, history),
    FIELD(Request, store),
    FIELD_OF(Request, limits, &store_limits_codec),
};
static const Codec request_codec = {STRUCT_CODEC(Request, request_fields)};

json_t *request_to_json(const Request *request)
{
    return codec_encode(&request_codec, request, nullptr);
}

bool request_from_json(const json_t *json, Request *request)
{
    *request = (Request){};
    return codec_decode(&request_codec, json, request, nullptr, nullptr);
}
