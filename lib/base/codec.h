/* Converts structs to JSON and back, from one table of their members.
 *
 * A value whose bytes are all zero is left out, so a member can be added without invalidating older
 * files. Decoding trusts nothing: it refuses an unknown member, a wrong type and a value out of
 * range, and its error names the member. */
#pragma once

#include <stddef.h>

#include "lib/base/json.h"

typedef struct Codec Codec;

typedef struct {
    const char *name;
    size_t offset;
    const Codec *codec;
    bool is_required;
} Field;

/* `context` is passed through to custom codecs. An encoder gives NULL to leave the value out. */
typedef json_t *Encoder(const Codec *codec, const void *value, void *context);
typedef bool Decoder(const Codec *codec, const json_t *json, void *value, void *context,
                     GError **error);

struct Codec {
    Encoder *encode;
    Decoder *decode;
    size_t size;
    size_t count; /* Of `fields` or `names`. */
    const Field *fields;
    const char *const *names;
    const Codec *element;
    GDestroyNotify clear_element;
    bool (*is_valid)(const void *value); /* For a struct's invariants; may be NULL. */
};

/* NULL if the value is left out. */
json_t *codec_encode(const Codec *codec, const void *value, void *context);
/* `value` must be zeroed. After a failure it may own memory, and its owner must clear it. */
[[nodiscard]] bool codec_decode(const Codec *codec, const json_t *json, void *value, void *context,
                                GError **error);

Encoder encode_enum, encode_characters, encode_struct, encode_array, encode_value_array;
Decoder decode_enum, decode_characters, decode_struct, decode_array, decode_value_array;

extern const Codec codec_bool, codec_char, codec_int32, codec_uint32, codec_int64, codec_double;
extern const Codec codec_interned_string, codec_owned_string, codec_string_vector, codec_json;
/* A GPtrArray of interned strings. */
extern const Codec codec_string_array;

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): these take types and member names.
#define MEMBER(Type, member) (((Type *)nullptr)->member)
#define SCALAR_CODEC(value) _Generic(&(value), \
    bool *: &codec_bool, \
    char *: &codec_char, \
    int *: &codec_int32, \
    unsigned *: &codec_uint32, \
    long *: &codec_int64, \
    unsigned long *: &codec_int64, \
    unsigned long long *: &codec_int64, \
    double *: &codec_double, \
    const char **: &codec_interned_string, \
    char **: &codec_owned_string, \
    GStrv *: &codec_string_vector, \
    json_t **: &codec_json, \
    char (*)[sizeof(value)]: &(const Codec){encode_characters, decode_characters, .size = sizeof(value)})

#define FIELD_OF(Type, member, codec) {#member, offsetof(Type, member), codec, false}
#define FIELD(Type, member) FIELD_OF(Type, member, SCALAR_CODEC(MEMBER(Type, member)))
#define REQUIRED_OF(Type, member, codec) {#member, offsetof(Type, member), codec, true}
#define REQUIRED(Type, member) REQUIRED_OF(Type, member, SCALAR_CODEC(MEMBER(Type, member)))
/* A C array. With `.names`, it is an object that has a member for each index. */
#define FIELD_ARRAY(Type, member, element_codec, ...) FIELD_OF(Type, member, (&(const Codec){ \
    encode_array, decode_array, sizeof(MEMBER(Type, member)), .element = element_codec, __VA_ARGS__}))
/* A GArray, which may be NULL. */
#define VALUE_ARRAY(element_codec, ...) (&(const Codec){ \
    encode_value_array, decode_value_array, sizeof(GArray *), .element = element_codec, __VA_ARGS__})
/* These two go inside a Codec's braces. */
#define STRUCT_CODEC(Type, table) encode_struct, decode_struct, sizeof(Type), G_N_ELEMENTS(table), .fields = table
#define ENUM_CODEC(Type, table) encode_enum, decode_enum, sizeof(Type), G_N_ELEMENTS(table), .names = table
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
