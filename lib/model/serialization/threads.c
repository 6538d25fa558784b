/* Threads, their readings and their waits. */
#include "lib/base/error.h"
#include "lib/model/serialization/codecs.h"

static const char *const call_kind_names[] = {
    [CALL_OTHER] = "other",
    [CALL_EVENT_LOOP] = "event-loop",
    [CALL_POLL] = "poll",
    [CALL_SELECT] = "select",
    [CALL_READ] = "read",
    [CALL_WRITE] = "write",
    [CALL_IOCTL] = "ioctl",
    [CALL_FUTEX] = "futex",
    [CALL_SLEEP] = "sleep",
    [CALL_PAUSE] = "pause",
    [CALL_SIGNAL_WAIT] = "signal-wait",
    [CALL_CHILD_WAIT] = "child-wait",
    [CALL_SPAWN] = "spawn",
    [CALL_FILE_LOCK] = "file-lock",
    [CALL_YIELD] = "yield",
    [CALL_CLOCK] = "clock",
    [CALL_RESTART] = "restart",
    [CALL_LOOKUP] = "lookup",
    [CALL_TRIVIAL] = "trivial",
};
static const Codec call_kind_codec = {ENUM_CODEC(enum call_kind, call_kind_names)};
static_assert(G_N_ELEMENTS(call_kind_names) == CALL_KINDS);

static const Field system_call_fields[] = {
    FIELD(SystemCall, number),
    FIELD_OF(SystemCall, kind, &call_kind_codec),
    FIELD_ARRAY(SystemCall, arguments, &codec_int64),
};
static const Codec system_call_codec = {STRUCT_CODEC(SystemCall, system_call_fields)};

static const char *const flag_names[] = {"no", "yes"};
static const Codec flag_codec = {ENUM_CODEC(__u8, flag_names)};

static const Field ioctl_activity_fields[] = {
    FIELD(struct ioctl_activity, since_ns),
    FIELD(struct ioctl_activity, request),
    FIELD(struct ioctl_activity, fd),
    FIELD_OF(struct ioctl_activity, in_flight, &flag_codec),
    FIELD_OF(struct ioctl_activity, interrupted, &flag_codec),
    FIELD(struct ioctl_activity, count),
    FIELD(struct ioctl_activity, errors),
    FIELD(struct ioctl_activity, restarts),
};
static const Codec ioctl_activity_codec = {
    STRUCT_CODEC(struct ioctl_activity, ioctl_activity_fields)};

static const Codec call_results_codec = {encode_array, decode_array, sizeof(__u32[CALL_RESULTS]),
                                         .element = &codec_uint32};

static const Field thread_activity_fields[] = {
    FIELD_OF(struct thread_activity, ioctl, &ioctl_activity_codec),
    FIELD_ARRAY(struct thread_activity, signals, &codec_uint32),
    FIELD(struct thread_activity, path_calls),
    FIELD(struct thread_activity, path),
    FIELD_ARRAY(struct thread_activity, calls, &call_results_codec, .count = CALL_KINDS,
                .names = call_kind_names),
};
static const Codec thread_activity_codec = {
    STRUCT_CODEC(struct thread_activity, thread_activity_fields)};

static const Field thread_state_fields[] = {
    FIELD(ThreadState, tid),
    FIELD(ThreadState, name),
    FIELD(ThreadState, state),
    FIELD(ThreadState, on_cpu),
    FIELD(ThreadState, cpu_ns),
    FIELD(ThreadState, queued_ns),
    FIELD(ThreadState, timeslices),
    FIELD(ThreadState, blocked_signals),
    FIELD_OF(ThreadState, registers, &required_registers_codec),
    FIELD_OF(ThreadState, call, &system_call_codec),
    FIELD(ThreadState, has_activity),
    FIELD_OF(ThreadState, activity, &thread_activity_codec),
};
static const Codec thread_state_codec = {STRUCT_CODEC(ThreadState, thread_state_fields)};

#define WAIT_KIND_NAME(constant, name, ...) [constant] = (name),
static const char *const wait_kind_names[] = {WAIT_KINDS(WAIT_KIND_NAME)};
static const Codec wait_kind_codec = {ENUM_CODEC(WaitKind, wait_kind_names)};

static const char *const awaited_type_names[] = {
    [AWAITED_UNKNOWN] = "unknown",     [AWAITED_FILE] = "file",
    [AWAITED_PIPE] = "pipe",           [AWAITED_SOCKET] = "socket",
    [AWAITED_TERMINAL] = "terminal",   [AWAITED_EVENTFD] = "eventfd",
    [AWAITED_PIDFD] = "pidfd",         [AWAITED_SEVERAL] = "several",
    [AWAITED_EMPTY_SET] = "empty-set",
};
static const Codec awaited_type_codec = {ENUM_CODEC(AwaitedType, awaited_type_names)};

static const Field futex_wait_fields[] = {
    FIELD(FutexWait, address),
    FIELD(FutexWait, symbol),
    FIELD(FutexWait, is_shared),
    FIELD(FutexWait, owner_changed),
};
static const Codec futex_wait_codec = {STRUCT_CODEC(FutexWait, futex_wait_fields)};

static const Field descriptor_wait_fields[] = {
    FIELD_OF(DescriptorWait, type, &awaited_type_codec),
    FIELD(DescriptorWait, path),
    FIELD(DescriptorWait, socket),
    FIELD(DescriptorWait, is_exclusive),
    FIELD(DescriptorWait, is_on_connections),
    FIELD(DescriptorWait, is_on_streams),
    FIELD(DescriptorWait, is_event_loop),
    FIELD(DescriptorWait, is_accepting),
    FIELD(DescriptorWait, is_for_data),
    FIELD(DescriptorWait, is_on_wayland_clients),
};
static const Codec descriptor_wait_codec = {STRUCT_CODEC(DescriptorWait, descriptor_wait_fields)};

static const Field device_wait_fields[] = {
    FIELD(DeviceWait, path),
    FIELD(DeviceWait, driver),
    FIELD(DeviceWait, ioctl_name),
    FIELD(DeviceWait, fence_name),
    FIELD(DeviceWait, is_sync_file),
    FIELD(DeviceWait, is_for_work),
    FIELD(DeviceWait, has_timeout_argument),
};
static const Codec device_wait_codec = {STRUCT_CODEC(DeviceWait, device_wait_fields)};

/* `value` is the union inside a Wait, whose kind has been decoded already. */
static const Codec *get_variant_codec(const void *value)
{
    switch (wait_get_variant((const void *)((const char *)value - offsetof(Wait, futex)))) {
    case VARIANT_FUTEX:
        return &futex_wait_codec;
    case VARIANT_DESCRIPTORS:
        return &descriptor_wait_codec;
    case VARIANT_DEVICE:
        return &device_wait_codec;
    case VARIANT_NONE:
        break;
    }
    return nullptr;
}

static json_t *encode_variant(const Codec *, const void *value, void *context)
{
    const Codec *codec = get_variant_codec(value);
    return codec ? codec_encode(codec, value, context) : nullptr;
}

static bool decode_variant(const Codec *, const json_t *json, void *value, void *context,
                           GError **error)
{
    const Codec *codec = get_variant_codec(value);
    return codec ? codec_decode(codec, json, value, context, error)
                 : fail(error, " does not belong to this kind of wait");
}

static const Codec variant_codec = {encode_variant, decode_variant,
                                    .size = sizeof(Wait) - offsetof(Wait, futex)};

static const char *const purpose_names[] = {
    [PURPOSE_UNKNOWN] = "unknown", [PURPOSE_ITEM] = "item",           [PURPOSE_SPACE] = "space",
    [PURPOSE_JOIN] = "join",       [PURPOSE_RESULT] = "result",       [PURPOSE_BARRIER] = "barrier",
    [PURPOSE_LOCK] = "lock",       [PURPOSE_REMAINDER] = "remainder", [PURPOSE_DRAIN] = "drain",
};
static const Codec purpose_codec = {ENUM_CODEC(WaitPurpose, purpose_names)};

static const Field wait_fields[] = {
    FIELD_OF(Wait, kind, &wait_kind_codec),
    FIELD(Wait, timeout),
    FIELD(Wait, owner),
    FIELD_OF(Wait, peers, VALUE_ARRAY(&codec_int32)),
    FIELD(Wait, is_open_ended),
    FIELD(Wait, is_demanding),
    FIELD_OF(Wait, runtime_purpose, &purpose_codec),
    {"object", offsetof(Wait, futex), &variant_codec, false},
};
static const Codec wait_codec = {STRUCT_CODEC(Wait, wait_fields)};

static const char *const vectors_names[] = {
    [VECTORS_UNKNOWN] = "unknown",
    [VECTORS_SAME] = "same",
    [VECTORS_CHANGING] = "changing",
};
static const Codec vectors_codec = {ENUM_CODEC(Vectors, vectors_names)};

static const Field waker_fields[] = {
    FIELD(Waker, tid),
    FIELD(Waker, pid),
    FIELD(Waker, creator_tid),
    FIELD(Waker, name),
    FIELD(Waker, count),
    FIELD(Waker, object),
    FIELD(Waker, age_seconds),
    FIELD(Waker, first_age_seconds),
    FIELD(Waker, resumed_age_seconds),
    FIELD(Waker, resumed_count),
    FIELD(Waker, longest_gap_seconds),
    FIELD(Waker, is_for_current_wait),
    FIELD(Waker, call_number),
    FIELD(Waker, is_at_current_depth),
    FIELD(Waker, has_exited),
};
static const Codec waker_codec = {STRUCT_CODEC(Waker, waker_fields)};

static const Field history_fields[] = {
    FIELD_OF(WakeHistory, wakers, VALUE_ARRAY(&waker_codec)),
    FIELD(WakeHistory, creator_tid),
    FIELD(WakeHistory, age_seconds),
    FIELD(WakeHistory, has_moved_data),
};
static const Codec history_codec = {STRUCT_CODEC(WakeHistory, history_fields)};

static const Field thread_fields[] = {
    REQUIRED(Thread, tid),
    FIELD(Thread, inner_tid),
    FIELD_OF(Thread, first, &thread_state_codec),
    FIELD_OF(Thread, last, &thread_state_codec),
    FIELD(Thread, wait_key),
    FIELD(Thread, has_moved),
    FIELD(Thread, was_in_event_loop),
    FIELD(Thread, tried_many_paths),
    FIELD(Thread, moved_data),
    FIELD(Thread, polls_other_process),
    FIELD_OF(Thread, wait, &wait_codec),
    FIELD(Thread, is_in_runtime_dispatch),
    FIELD(Thread, blocked_seconds),
    FIELD_OF(Thread, history, &history_codec),
    FIELD_OF(Thread, samples, VALUE_ARRAY(&sample_codec)),
    FIELD_OF(Thread, vectors, &vectors_codec),
    FIELD_OF(Thread, hot_spots, VALUE_ARRAY(&hot_spot_codec)),
    FIELD_OF(Thread, stack, &stack_codec),
    FIELD_OF(Thread, earlier_stack, &stack_codec),
    FIELD_OF(Thread, kernel_frames, &codec_string_array),
};
const Codec thread_codec = {STRUCT_CODEC(Thread, thread_fields)};
