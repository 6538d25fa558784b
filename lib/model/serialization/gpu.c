/* GPU devices, their use, and the agent's state. */

#include <math.h>

#include "lib/base/error.h"
#include "lib/model/agent-state.h"
#include "lib/model/serialization/codecs.h"

/* Each takes 11 MB of address space. A capture has at most 17 processes. */
static constexpr unsigned MAX_AGENT_COUNT = 256;

static const char *const device_state_names[] = {
    [DEVICE_UNKNOWN] = "unknown",
    [DEVICE_IDLE] = "idle",
    [DEVICE_BUSY] = "busy",
    [DEVICE_FAULTED] = "faulted",
};
const Codec device_state_codec = {ENUM_CODEC(DeviceState, device_state_names)};

static const char *const display_role_names[] = {
    [DISPLAY_NONE] = "none",
    [DISPLAY_X] = "x",
    [DISPLAY_WAYLAND] = "wayland",
};
static const Codec display_role_codec = {ENUM_CODEC(DisplayRole, display_role_names)};

static const Field gpu_device_fields[] = {
    REQUIRED(GpuDevice, path),   REQUIRED(GpuDevice, driver),     FIELD(GpuDevice, number),
    FIELD(GpuDevice, card),      FIELD(GpuDevice, version),       FIELD(GpuDevice, pci_slot),
    FIELD(GpuDevice, pci_id),    FIELD(GpuDevice, pci_subsystem), FIELD(GpuDevice, power),
    FIELD(GpuDevice, pci_power),
};
static const Codec gpu_device_codec = {STRUCT_CODEC(GpuDevice, gpu_device_fields)};

static const Field traits_fields[] = {
    REQUIRED_OF(ClientTraits, apis, &codec_string_array),
    REQUIRED_OF(ClientTraits, devices, VALUE_ARRAY(&gpu_device_codec)),
    FIELD_OF(ClientTraits, display, &display_role_codec),
};
static const Codec traits_codec = {STRUCT_CODEC(ClientTraits, traits_fields)};

static const Field engine_use_fields[] = {
    FIELD(EngineUse, name),
    FIELD(EngineUse, busy),
    FIELD(EngineUse, elapsed),
    FIELD(EngineUse, capacity),
};
static const Codec engine_use_codec = {STRUCT_CODEC(EngineUse, engine_use_fields)};

static const Field region_use_fields[] = {
    FIELD(RegionUse, name),
    FIELD(RegionUse, bytes),
};
static const Codec region_use_codec = {STRUCT_CODEC(RegionUse, region_use_fields)};

static bool is_valid_use(const void *value)
{
    const GpuUse *use = value;
    return use->engine_count <= MAX_ENGINES && use->region_count <= MAX_REGIONS;
}

static const Field gpu_use_fields[] = {
    FIELD(GpuUse, time),
    FIELD(GpuUse, clients),
    FIELD(GpuUse, engine_count),
    FIELD(GpuUse, region_count),
    FIELD_ARRAY(GpuUse, engines, &engine_use_codec),
    FIELD_ARRAY(GpuUse, regions, &region_use_codec),
};
const Codec gpu_use_codec = {STRUCT_CODEC(GpuUse, gpu_use_fields), .is_valid = is_valid_use};

static const Field gpu_event_fields[] = {
    FIELD(GpuEvent, driver),  FIELD(GpuEvent, bus_id), FIELD(GpuEvent, meaning),
    FIELD(GpuEvent, is_hang), FIELD(GpuEvent, pid),
};
const Codec gpu_event_codec = {STRUCT_CODEC(GpuEvent, gpu_event_fields)};

static const Field fence_fields[] = {
    FIELD(Fence, fd),
    FIELD(Fence, name),
};
const Codec fence_codec = {STRUCT_CODEC(Fence, fence_fields)};

static const char *const record_kind_names[] = {
    [RECORD_FREE] = "free",
    [RECORD_CONTEXT] = "context",
    [RECORD_QUEUE] = "queue",
    [RECORD_USER_EVENT] = "user-event",
    [RECORD_FENCE] = "fence",
    [RECORD_TIMELINE] = "timeline",
    [RECORD_COMMAND] = "command",
    [RECORD_SUBMISSION] = "submission",
    [RECORD_MORE_WAITS] = "more-waits",
};
static const Codec record_kind_codec = {ENUM_CODEC(RecordKind, record_kind_names)};
static_assert(G_N_ELEMENTS(record_kind_names) == RECORD_KINDS);

static const Codec agent_name_codec = {encode_characters, decode_characters,
                                       .size = sizeof(AgentName)};
static const Codec agent_site_codec = {encode_array, decode_array, sizeof(AgentSite),
                                       .element = &codec_int64};

static const Field agent_wait_fields[] = {
    FIELD(AgentWait, on),
    FIELD(AgentWait, value),
};
static const Codec agent_wait_codec = {STRUCT_CODEC(AgentWait, agent_wait_fields)};

static const Field agent_call_fields[] = {
    FIELD_OF(AgentCall, name, &agent_name_codec),
    FIELD(AgentCall, time_ns),
};
static const Codec agent_call_codec = {STRUCT_CODEC(AgentCall, agent_call_fields)};

static const Field agent_record_fields[] = {
    FIELD(AgentRecord, self),
    FIELD_OF(AgentRecord, kind, &record_kind_codec),
    FIELD(AgentRecord, flags),
    FIELD(AgentRecord, number),
    FIELD(AgentRecord, handle),
    FIELD(AgentRecord, references),
    FIELD(AgentRecord, launches),
    FIELD(AgentRecord, since_ns),
    FIELD(AgentRecord, queue),
    FIELD(AgentRecord, link),
    FIELD(AgentRecord, last),
    FIELD(AgentRecord, value),
    FIELD(AgentRecord, promised),
    FIELD_OF(AgentRecord, signal, &agent_wait_codec),
    FIELD_ARRAY(AgentRecord, waits, &agent_wait_codec),
    FIELD_OF(AgentRecord, site, &agent_site_codec),
    FIELD_OF(AgentRecord, call, &agent_name_codec),
    FIELD(AgentRecord, name),
    FIELD(AgentRecord, untraced),
};
static const Codec agent_record_codec = {STRUCT_CODEC(AgentRecord, agent_record_fields)};

static const Field agent_thread_fields[] = {
    FIELD(AgentThread, tid),
    FIELD(AgentThread, flags),
    FIELD(AgentThread, call_count),
    FIELD_ARRAY(AgentThread, waits, &agent_wait_codec),
    FIELD_ARRAY(AgentThread, calls, &agent_call_codec),
    FIELD(AgentThread, callback),
};
static const Codec agent_thread_codec = {STRUCT_CODEC(AgentThread, agent_thread_fields)};

static const Field agent_error_fields[] = {
    FIELD_OF(AgentError, call, &agent_call_codec),
    FIELD(AgentError, tid),
    FIELD(AgentError, code),
    FIELD(AgentError, name),
    FIELD_OF(AgentError, site, &agent_site_codec),
};
static const Codec agent_error_codec = {STRUCT_CODEC(AgentError, agent_error_fields)};

static const Field agent_build_fields[] = {
    FIELD_OF(AgentBuild, call, &agent_call_codec),
    FIELD(AgentBuild, code),
    FIELD_OF(AgentBuild, site, &agent_site_codec),
    FIELD(AgentBuild, log),
};
static const Codec agent_build_codec = {STRUCT_CODEC(AgentBuild, agent_build_fields)};

static const Field agent_device_fields[] = {
    FIELD(AgentDevice, api),
    FIELD(AgentDevice, platform),
    FIELD(AgentDevice, name),
};
static const Codec agent_device_codec = {STRUCT_CODEC(AgentDevice, agent_device_fields)};

static const Field agent_history_fields[] = {
    FIELD(AgentHistory, key),       FIELD(AgentHistory, runs),   FIELD(AgentHistory, longest_ns),
    FIELD(AgentHistory, latest_ns), FIELD(AgentHistory, latest),
};
static const Codec agent_history_codec = {STRUCT_CODEC(AgentHistory, agent_history_fields)};

static bool is_valid_agent_state(const void *value)
{
    const AgentState *state = value;
    return state->used_records <= AGENT_RECORDS && state->device_count <= AGENT_DEVICES;
}

/* FIFOs, marks and polls are left out: reading the state has folded them into the rest. */
static const Field state_fields[] = {
    FIELD(AgentState, used_records),
    FIELD(AgentState, completions),
    FIELD(AgentState, unrecorded),
    FIELD(AgentState, presents),
    FIELD(AgentState, presented_ns),
    FIELD(AgentState, error_count),
    FIELD(AgentState, build_count),
    FIELD(AgentState, device_count),
    FIELD_ARRAY(AgentState, devices, &agent_device_codec),
    FIELD_ARRAY(AgentState, errors, &agent_error_codec),
    FIELD_ARRAY(AgentState, builds, &agent_build_codec),
    FIELD_ARRAY(AgentState, histories, &agent_history_codec),
    FIELD_ARRAY(AgentState, threads, &agent_thread_codec),
    FIELD_ARRAY(AgentState, records, &agent_record_codec),
};
static const Codec state_codec = {STRUCT_CODEC(AgentState, state_fields),
                                  .is_valid = is_valid_agent_state};

static json_t *encode_pointer(const Codec *codec, const void *value, void *context)
{
    return encode_struct(codec->element, *(void *const *)value, context);
}

static bool decode_pointer(const Codec *codec, const json_t *json, void *value, void *context,
                           GError **error)
{
    return decode_struct(codec->element, json, *(void **)value = g_malloc0(codec->element->size),
                         context, error);
}

static bool decode_agent_state(const Codec *codec, const json_t *json, void *value, void *context,
                               GError **error)
{
    if (++((SnapshotContext *)context)->agent_count > MAX_AGENT_COUNT)
        return fail(error, " is one more than the limit of %u", MAX_AGENT_COUNT);
    if (!decode_pointer(codec, json, value, context, error))
        return false;
    agent_state_sanitize(*(AgentState **)value);
    return true;
}

const Codec client_traits_codec = {encode_pointer, decode_pointer, sizeof(ClientTraits *),
                                   .element = &traits_codec};
const Codec agent_state_codec = {encode_pointer, decode_agent_state, sizeof(AgentState *),
                                 .element = &state_codec};
