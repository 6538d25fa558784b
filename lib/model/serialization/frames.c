/* Registers, stacks and code locations. */
#include "lib/base/error.h"
#include "lib/model/serialization/codecs.h"

static json_t *encode_abi(const Codec *, const void *value, void *)
{
    return json_string((*(const Abi *const *)value)->name);
}

static bool decode_abi(const Codec *, const json_t *json, void *value, void *, GError **error)
{
    for (int i = 0; i < ABI_COUNT; i++)
        if (g_strcmp0(json_string_value(json), abi_get(i)->name) == 0) {
            *(const Abi **)value = abi_get(i);
            return true;
        }
    return fail(error, " is not an architecture that this build supports");
}

static const Codec abi_codec = {encode_abi, decode_abi, .size = sizeof(Abi *)};

static bool are_valid_registers(const void *value)
{
    const Registers *registers = value;
    return (uint64_t)registers->known >> (registers->abi ? registers->abi->register_count : 0) == 0;
}

static bool are_present_registers(const void *value)
{
    return ((const Registers *)value)->abi && are_valid_registers(value);
}

static const Field registers_fields[] = {
    FIELD_OF(Registers, abi, &abi_codec),
    FIELD(Registers, known),
    FIELD_ARRAY(Registers, value, &codec_int64),
};
static const Codec registers_codec = {STRUCT_CODEC(Registers, registers_fields),
                                      .is_valid = are_valid_registers};
const Codec required_registers_codec = {STRUCT_CODEC(Registers, registers_fields),
                                        .is_valid = are_present_registers};

static json_t *encode_reference(const Codec *, const void *value, void *data)
{
    SnapshotContext *context = data;
    CodeLocation *location = *(CodeLocation *const *)value;
    if (!g_hash_table_contains(context->location_indexes, location)) {
        g_ptr_array_add(context->locations, location);
        g_hash_table_insert(context->location_indexes, location,
                            GUINT_TO_POINTER(context->locations->len));
    }
    return json_integer(GPOINTER_TO_UINT(g_hash_table_lookup(context->location_indexes, location)) -
                        1);
}

static bool decode_reference(const Codec *, const json_t *json, void *value, void *data,
                             GError **error)
{
    const GPtrArray *locations = ((SnapshotContext *)data)->locations;
    if (!json_is_integer(json) || (uint64_t)json_integer_value(json) >= locations->len)
        return fail(error, " is not an index of locations");
    *(CodeLocation **)value = locations->pdata[json_integer_value(json)];
    return true;
}

const Codec location_reference_codec = {encode_reference, decode_reference,
                                        .size = sizeof(CodeLocation *)};

static const Field source_frame_fields[] = {
    FIELD(SourceFrame, function),
    FIELD(SourceFrame, file),
    FIELD(SourceFrame, line),
};
static const Codec source_frame_codec = {STRUCT_CODEC(SourceFrame, source_frame_fields)};

static bool is_valid_location(const void *value)
{
    const CodeLocation *location = value;
    bool needs_module = location->source || location->in_gpu_runtime;
    return (location->module || !needs_module) && (!location->source || location->source->len > 0);
}

static const Field location_fields[] = {
    FIELD(CodeLocation, address),
    FIELD(CodeLocation, module),
    FIELD(CodeLocation, build_id),
    FIELD(CodeLocation, offset),
    FIELD(CodeLocation, function_offset),
    FIELD(CodeLocation, function),
    FIELD(CodeLocation, is_return_address),
    FIELD(CodeLocation, is_frame),
    FIELD(CodeLocation, in_gpu_runtime),
    FIELD(CodeLocation, is_runtime_internal),
    FIELD(CodeLocation, is_runtime_dispatch),
    FIELD_OF(CodeLocation, callee, &location_reference_codec),
    FIELD_OF(CodeLocation, source, VALUE_ARRAY(&source_frame_codec)),
};
const Codec location_codec = {STRUCT_CODEC(CodeLocation, location_fields),
                              .is_valid = is_valid_location};

static const Field frame_fields[] = {
    REQUIRED_OF(Frame, location, &location_reference_codec),
    FIELD(Frame, sp),
    FIELD(Frame, is_guessed),
    FIELD(Frame, returns_from_signal),
    FIELD(Frame, signal),
};
static const Codec frame_codec = {STRUCT_CODEC(Frame, frame_fields)};

static bool is_valid_runtime_frame(const void *value)
{
    const SourceFrame *source = &((const RuntimeFrame *)value)->source;
    return source->function && source->file;
}

static const Field runtime_frame_fields[] = {
    FIELD_OF(RuntimeFrame, source, &source_frame_codec),
    FIELD(RuntimeFrame, anchor),
    FIELD(RuntimeFrame, is_standard_library),
    FIELD(RuntimeFrame, is_installed_package),
};
static const Codec runtime_frame_codec = {STRUCT_CODEC(RuntimeFrame, runtime_frame_fields),
                                          .is_valid = is_valid_runtime_frame};

/* The copy of the stack's memory is only for unwinding, and is left out. */
static const Field stack_fields[] = {
    FIELD_OF(Stack, registers, &registers_codec),
    FIELD_OF(Stack, frames, VALUE_ARRAY(&frame_codec)),
    FIELD_OF(Stack, runtime_frames, VALUE_ARRAY(&runtime_frame_codec)),
    FIELD(Stack, is_complete),
    FIELD_OF(Stack, caller, &registers_codec),
};
const Codec stack_codec = {STRUCT_CODEC(Stack, stack_fields)};

static const Field sample_fields[] = {
    FIELD_OF(Sample, registers, &required_registers_codec),
    FIELD(Sample, in_kernel),
    FIELD(Sample, in_call),
    FIELD(Sample, in_vdso),
    FIELD(Sample, reads_clock),
    FIELD(Sample, hints_spin),
};
const Codec sample_codec = {STRUCT_CODEC(Sample, sample_fields)};

static const Field hot_spot_fields[] = {
    REQUIRED_OF(HotSpot, location, &location_reference_codec),
    FIELD(HotSpot, samples),
};
const Codec hot_spot_codec = {STRUCT_CODEC(HotSpot, hot_spot_fields)};
