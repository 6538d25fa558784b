#include "lib/base/codec.h"

#include <math.h>
#include <string.h>

#include "lib/base/error.h"

static bool is_zero(const void *value, size_t size)
{
    const char *bytes = value;
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

json_t *codec_encode(const Codec *codec, const void *value, void *context)
{
    return is_zero(value, codec->size) ? nullptr : codec->encode(codec, value, context);
}

bool codec_decode(const Codec *codec, const json_t *json, void *value, void *context,
                  GError **error)
{
    bool is_absent = !json || json_is_null(json);
    if (!is_absent)
        return codec->decode(codec, json, value, context, error);
    /* An absent struct may lack required members. */
    return codec->decode != decode_struct || decode_struct(codec, nullptr, value, context, error);
}

static bool fail_type(const char *expected, GError **error)
{
    return fail(error, " is not %s", expected);
}

static json_t *encode_bool(const Codec *, const void *, void *)
{
    return json_true();
}

static bool decode_bool(const Codec *, const json_t *json, void *value, void *, GError **error)
{
    *(bool *)value = json_is_true(json);
    return json_is_boolean(json) || fail_type("true or false", error);
}

/* JSON integers are signed, so an unsigned 64-bit value may appear as a negative one. */
static json_t *encode_integer(const Codec *codec, const void *value, void *)
{
    if (codec->size == sizeof(int64_t))
        return json_integer(*(const int64_t *)value);
    return json_integer(codec == &codec_uint32 ? (json_int_t) * (const uint32_t *)value
                                               : *(const int32_t *)value);
}

static bool decode_integer(const Codec *codec, const json_t *json, void *value, void *,
                           GError **error)
{
    json_int_t number = json_integer_value(json);
    bool is_wide = codec->size == sizeof(int64_t);
    bool fits = is_wide ||
                (codec == &codec_uint32 ? number == (uint32_t)number : number == (int32_t)number);
    if (!json_is_integer(json) || !fits)
        return fail_type("an integer in range", error);
    if (is_wide)
        *(int64_t *)value = number;
    else
        *(uint32_t *)value = (uint32_t)number;
    return true;
}

static json_t *encode_double(const Codec *, const void *value, void *)
{
    double number = *(const double *)value;
    return number == INFINITY ? json_string("inf") : json_real(number);
}

static bool decode_double(const Codec *, const json_t *json, void *value, void *, GError **error)
{
    bool is_infinite = g_strcmp0(json_string_value(json), "inf") == 0;
    *(double *)value = is_infinite ? INFINITY : json_number_value(json);
    return is_infinite || json_is_number(json) || fail_type("a number", error);
}

/* Text from a process need not be UTF-8, so it has C escapes inside the JSON string. */
static json_t *encode_text(const char *text)
{
    g_autofree char *escaped = g_strescape(text, "\"\n\t");
    return json_string_nocheck(escaped);
}

static char *decode_text(const json_t *json, GError **error)
{
    const char *text = json_string_value(json);
    size_t backslash_count = 0;
    for (size_t i = json_string_length(json); i > 0 && text[i - 1] == '\\'; i--)
        backslash_count++;
    if (text && backslash_count % 2 == 0)
        return g_strcompress(text);
    fail_type("a string with C escapes", error);
    return nullptr;
}

static json_t *encode_string(const Codec *, const void *value, void *)
{
    return encode_text(*(const char *const *)value);
}

static bool decode_string(const Codec *codec, const json_t *json, void *value, void *,
                          GError **error)
{
    g_autofree char *text = decode_text(json, error);
    const char **result = (const char **)value;
    *result = codec == &codec_owned_string ? g_steal_pointer(&text) : g_intern_string(text);
    return *result != nullptr;
}

json_t *encode_characters(const Codec *codec, const void *value, void *)
{
    g_autofree char *text = g_strndup(value, codec->size - (codec != &codec_char));
    return *text ? encode_text(text) : nullptr;
}

bool decode_characters(const Codec *codec, const json_t *json, void *value, void *, GError **error)
{
    g_autofree char *text = decode_text(json, error);
    size_t max_length = codec->size - (codec != &codec_char);
    if (text && strlen(text) > max_length)
        return fail(error, " is longer than %zu bytes", max_length);
    if (text)
        memcpy(value, text, strlen(text)); // NOLINT(bugprone-not-null-terminated-result): zeroed.
    return text != nullptr;
}

static json_t *encode_texts(char *const *texts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, encode_text(texts[i]));
    return array;
}

static json_t *encode_string_vector(const Codec *, const void *value, void *)
{
    GStrv strings = *(const GStrv *)value;
    return encode_texts(strings, g_strv_length(strings));
}

static bool decode_string_vector(const Codec *, const json_t *json, void *value, void *,
                                 GError **error)
{
    GStrv strings = *(GStrv *)value = g_new0(char *, json_array_size(json) + 1);
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!(strings[i] = decode_text(json_array_get(json, i), error)))
            return false;
    return json_is_array(json) || fail_type("an array", error);
}

static json_t *encode_string_array(const Codec *, const void *value, void *)
{
    const GPtrArray *strings = *(GPtrArray *const *)value;
    return encode_texts((char *const *)strings->pdata, strings->len);
}

static bool decode_string_array(const Codec *, const json_t *json, void *value, void *,
                                GError **error)
{
    g_auto(GStrv) strings = nullptr;
    bool is_decoded = decode_string_vector(nullptr, json, (void *)&strings, nullptr, error);
    GPtrArray *array = *(GPtrArray **)value = g_ptr_array_new();
    for (char **string = strings; *string; string++)
        g_ptr_array_add(array, (char *)g_intern_string(*string));
    return is_decoded;
}

static json_t *encode_json(const Codec *, const void *value, void *)
{
    return json_incref(*(json_t *const *)value);
}

static bool decode_json(const Codec *, const json_t *json, void *value, void *, GError **)
{
    *(json_t **)value = json_incref((json_t *)json);
    return true;
}

json_t *encode_enum(const Codec *codec, const void *value, void *)
{
    unsigned number = codec->size == sizeof(uint8_t)    ? *(const uint8_t *)value
                      : codec->size == sizeof(uint16_t) ? *(const uint16_t *)value
                                                        : *(const unsigned *)value;
    return json_string(codec->names[number]);
}

bool decode_enum(const Codec *codec, const json_t *json, void *value, void *, GError **error)
{
    unsigned number = 0;
    while (number < codec->count &&
           g_strcmp0(json_string_value(json) ?: "", codec->names[number]) != 0)
        number++;
    if (number == codec->count)
        return fail_type("a value that this release knows", error);
    if (codec->size == sizeof(uint8_t))
        *(uint8_t *)value = (uint8_t)number;
    else if (codec->size == sizeof(uint16_t))
        *(uint16_t *)value = (uint16_t)number;
    else
        *(unsigned *)value = number;
    return true;
}

json_t *encode_struct(const Codec *codec, const void *value, void *context)
{
    json_t *object = json_object();
    for (const Field *field = codec->fields; field < codec->fields + codec->count; field++) {
        json_t *member = codec_encode(field->codec, (const char *)value + field->offset, context);
        if (member)
            json_object_set_new_nocheck(object, field->name, member);
    }
    return object;
}

static bool fail_unknown_member(const Codec *codec, const json_t *object, GError **error)
{
    g_autoptr(json_t) unknown = json_copy((json_t *)object);
    for (size_t i = 0; i < codec->count; i++)
        json_object_del(unknown, codec->fields ? codec->fields[i].name : codec->names[i]);
    return fail(error, ".%.40s is a member that this release does not know",
                json_object_iter_key(json_object_iter(unknown)));
}

bool decode_struct(const Codec *codec, const json_t *json, void *value, void *context,
                   GError **error)
{
    if (json && !json_is_object(json))
        return fail_type("an object", error);
    size_t known_count = 0;
    for (const Field *field = codec->fields; field < codec->fields + codec->count; field++) {
        const json_t *member = json_object_get(json, field->name);
        known_count += member != nullptr;
        if (field->is_required && (!member || json_is_null(member)))
            return fail(error, ".%s is missing", field->name);
        if (!codec_decode(field->codec, member, (char *)value + field->offset, context, error)) {
            g_prefix_error(error, ".%s", field->name);
            return false;
        }
    }
    if (known_count < json_object_size(json))
        return fail_unknown_member(codec, json, error);
    return !codec->is_valid || codec->is_valid(value) || fail(error, " is inconsistent");
}

static json_t *encode_elements(const Codec *element, const char *values, size_t count,
                               void *context)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, codec_encode(element, values + i * element->size, context)
                                         ?: json_null());
    return array;
}

static bool decode_elements(const Codec *element, const json_t *array, char *values, void *context,
                            GError **error)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!codec_decode(element, json_array_get(array, i), values + i * element->size, context,
                          error)) {
            g_prefix_error(error, "[%zu]", i);
            return false;
        }
    return json_is_array(array) || fail_type("an array", error);
}

json_t *encode_array(const Codec *codec, const void *value, void *context)
{
    size_t element_size = codec->element->size;
    size_t count = codec->size / element_size;
    while (is_zero((const char *)value + (count - 1) * element_size, element_size))
        count--;
    g_autoptr(json_t) array = encode_elements(codec->element, value, count, context);
    if (!codec->names)
        return g_steal_pointer(&array);
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        if (!json_is_null(json_array_get(array, i)))
            json_object_set(object, codec->names[i], json_array_get(array, i));
    return object;
}

static bool decode_named_array(const Codec *codec, const json_t *json, void *value, void *context,
                               GError **error)
{
    g_autoptr(json_t) array = json_array();
    size_t known_count = 0;
    for (size_t i = 0; i < codec->count; i++) {
        json_t *member = json_object_get(json, codec->names[i]);
        known_count += member != nullptr;
        json_array_append(array, member ?: json_null());
    }
    if (known_count < json_object_size(json))
        return fail_unknown_member(codec, json, error);
    return (json_is_object(json) || fail_type("an object", error)) &&
           decode_elements(codec->element, array, value, context, error);
}

bool decode_array(const Codec *codec, const json_t *json, void *value, void *context,
                  GError **error)
{
    size_t capacity = codec->size / codec->element->size;
    if (codec->names)
        return decode_named_array(codec, json, value, context, error);
    if (json_array_size(json) > capacity)
        return fail(error, " has more than %zu elements", capacity);
    return decode_elements(codec->element, json, value, context, error);
}

json_t *encode_value_array(const Codec *codec, const void *value, void *context)
{
    const GArray *array = *(GArray *const *)value;
    return encode_elements(codec->element, array->data, array->len, context);
}

bool decode_value_array(const Codec *codec, const json_t *json, void *value, void *context,
                        GError **error)
{
    GArray *array = *(GArray **)value = g_array_new(FALSE, TRUE, (guint)codec->element->size);
    g_array_set_clear_func(array, codec->clear_element);
    g_array_set_size(array, (guint)json_array_size(json));
    return decode_elements(codec->element, json, array->data, context, error);
}

const Codec codec_bool = {encode_bool, decode_bool, .size = sizeof(bool)};
const Codec codec_char = {encode_characters, decode_characters, .size = sizeof(char)};
const Codec codec_int32 = {encode_integer, decode_integer, .size = sizeof(int32_t)};
const Codec codec_uint32 = {encode_integer, decode_integer, .size = sizeof(uint32_t)};
const Codec codec_int64 = {encode_integer, decode_integer, .size = sizeof(int64_t)};
const Codec codec_double = {encode_double, decode_double, .size = sizeof(double)};
const Codec codec_interned_string = {encode_string, decode_string, .size = sizeof(char *)};
const Codec codec_owned_string = {encode_string, decode_string, .size = sizeof(char *)};
const Codec codec_string_vector = {encode_string_vector, decode_string_vector,
                                   .size = sizeof(GStrv)};
const Codec codec_string_array = {encode_string_array, decode_string_array,
                                  .size = sizeof(GPtrArray *)};
const Codec codec_json = {encode_json, decode_json, .size = sizeof(json_t *)};
