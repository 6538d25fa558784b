#include "lib/model/verdict.h"

#include "lib/base/codec.h"

static const char *const kind_names[VERDICT_KINDS] = {
    [VERDICT_NONE] = "none",
    [VERDICT_STOPPED] = "stopped",
    [VERDICT_SPIN] = "spin",
    [VERDICT_DEADLOCK] = "deadlock",
    [VERDICT_BLOCKED] = "blocked",
    [VERDICT_GPU_WAIT] = "gpu-wait",
    [VERDICT_KERNEL_WAIT] = "kernel-wait",
    [VERDICT_UNRESPONSIVE] = "unresponsive",
};

const char *verdict_kind_name(VerdictKind kind)
{
    return kind_names[kind];
}

bool verdict_kind_parse(const char *name, VerdictKind *kind)
{
    for (VerdictKind candidate = 0; candidate < VERDICT_KINDS; candidate++)
        if (g_strcmp0(name, kind_names[candidate]) == 0) {
            *kind = candidate;
            return true;
        }
    return false;
}

bool verdict_name_is_hang(const char *name)
{
    VerdictKind kind;
    return !verdict_kind_parse(name, &kind) || verdict_is_hang(kind);
}

bool verdict_is_hang(VerdictKind kind)
{
    return kind != VERDICT_NONE && kind != VERDICT_STOPPED;
}

static const Codec kind_codec = {ENUM_CODEC(VerdictKind, kind_names)};

static const char *const timeout_class_names[] = {
    [TIMEOUT_CLASS_DISPLAY_SERVER] = "display-server",
    [TIMEOUT_CLASS_DEADLOCK] = "deadlock",
    [TIMEOUT_CLASS_STALL] = "stall",
    [TIMEOUT_CLASS_LONG_WAIT] = "long-wait",
};
static const Codec timeout_class_codec = {ENUM_CODEC(TimeoutClass, timeout_class_names)};

static const char *const standstill_names[] = {
    [STANDSTILL_NONE] = "none",
    [STANDSTILL_EXCUSED] = "excused",
    [STANDSTILL_LIKELY] = "likely",
    [STANDSTILL_PROVEN] = "proven",
};
static const Codec standstill_codec = {ENUM_CODEC(Standstill, standstill_names)};

static bool is_valid_summary(const void *value)
{
    return ((const DiagnosisSummary *)value)->other_count <= SUMMARY_MAX_OTHERS;
}

static const Field summary_fields[] = {
    FIELD_OF(DiagnosisSummary, kind, &kind_codec),
    FIELD_OF(DiagnosisSummary, timeout_class, &timeout_class_codec),
    FIELD(DiagnosisSummary, grace_seconds),
    FIELD(DiagnosisSummary, quiet_seconds),
    FIELD_OF(DiagnosisSummary, standstill, &standstill_codec),
    FIELD(DiagnosisSummary, is_proven),
    FIELD(DiagnosisSummary, may_change_unseen),
    REQUIRED(DiagnosisSummary, filed_under),
    FIELD(DiagnosisSummary, ends_at_hang),
    FIELD(DiagnosisSummary, serves_on_side_thread),
    FIELD(DiagnosisSummary, wedge),
    FIELD(DiagnosisSummary, fork_parent),
    FIELD(DiagnosisSummary, location_hash),
    FIELD(DiagnosisSummary, state),
    FIELD(DiagnosisSummary, other_count),
    FIELD_ARRAY(DiagnosisSummary, others, &codec_int32),
    FIELD(DiagnosisSummary, main_thread_text),
};
static const Codec summary_codec = {STRUCT_CODEC(DiagnosisSummary, summary_fields),
                                    .is_valid = is_valid_summary};

json_t *diagnosis_summary_to_json(const DiagnosisSummary *summary)
{
    return codec_encode(&summary_codec, summary, nullptr);
}

bool diagnosis_summary_from_json(const json_t *json, DiagnosisSummary *summary)
{
    *summary = (DiagnosisSummary){};
    return codec_decode(&summary_codec, json, summary, nullptr, nullptr);
}
