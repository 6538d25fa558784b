#include "lib/base/json.h"

#include <inttypes.h>
#include <math.h>

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

json_t *json_text_take(char *text)
{
    g_autofree char *owned = text;
    return json_text(owned);
}

json_t *json_texts(const GPtrArray *texts)
{
    json_t *array = json_array();
    for (guint i = 0; texts && i < texts->len; i++)
        json_array_append_new(array, json_text(texts->pdata[i]));
    return array;
}

json_t *json_hex(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

json_t *json_measure(double value)
{
    return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

const char *json_get_text(const json_t *object, const char *key, const char *fallback)
{
    return json_string_value(json_object_get(object, key)) ?: fallback;
}

json_int_t json_get_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

double json_get_measure(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

char *json_join(const json_t *array, const char *key, const char *separator)
{
    GString *joined = g_string_new(nullptr);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        const char *text = json_string_value(key ? json_object_get(item, key) : item);
        g_string_append_printf(joined, "%s%s", i ? separator : "", text ?: "?");
    }
    return g_string_free(joined, FALSE);
}

void json_release(void *value)
{
    json_decref(value);
}
