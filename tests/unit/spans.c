#include <string.h>

#include "lib/base/json-spans.h"

static const char sample[] =
    " [ \"a\\\\\", {\"b\": \"}\\\"]\", \"c\": [[], {}]},\n-1.5e3, null, [\"[\"]]";

static json_t *items_of(const char *text)
{
    json_t *items = json_array();
    JsonSpan rest = json_span_inside((JsonSpan){text, text + strlen(text)});
    for (JsonSpan item; json_span_next(&rest, &item);)
        json_array_append_new(items, json_span_parse(item));
    return items;
}

static void test_agrees_with_jansson(void)
{
    g_autoptr(json_t) expected = json_loads(sample, 0, nullptr);
    g_autoptr(json_t) items = items_of(sample);
    g_assert_true(json_equal(items, expected));
}

static void test_cut_text_loses_its_last_item(void)
{
    for (size_t length = 0; length < strlen(sample) - 1; length++) {
        g_autofree char *cut = g_strndup(sample, length);
        g_autoptr(json_t) items = items_of(cut);
        g_assert_cmpuint(json_array_size(items), <, 5);
    }
}

static json_t *random_value(int depth, json_t *made)
{
    static const char *const texts[] = {"", "plain", "\"\\/\n\x1f", "\xc3\xa9 \xf0\x9f\x90\x88",
                                        "]}"};
    const char *text = texts[g_test_rand_int_range(0, G_N_ELEMENTS(texts))];
    int kind = g_test_rand_int_range(0, depth < 4 ? 9 : 4);
    if (kind < 4)
        return kind == 0   ? json_string(text)
               : kind == 1 ? json_integer(g_test_rand_int())
               : kind == 2 ? json_measure(g_test_rand_double())
                           : json_null();
    if (kind == 4 && json_array_size(made) > 0)
        return json_incref(json_array_get(made, (size_t)g_test_rand_int() % json_array_size(made)));
    json_t *value = kind % 2 ? json_array() : json_object();
    for (int i = g_test_rand_int_range(0, 4); i > 0; i--)
        if (json_is_array(value))
            json_array_append_new(value, random_value(depth + 1, made));
        else
            json_object_set_new(value, texts[(i + depth) % G_N_ELEMENTS(texts)],
                                random_value(depth + 1, made));
    json_array_append(made, value);
    return value;
}

static void test_shared_values_are_written_and_read_as_by_jansson(void)
{
    for (int i = 0; i < 2000; i++) {
        g_autoptr(json_t) made = json_array();
        g_autoptr(json_t) whole =
            json_pack("{s[ooo] so}", "threads", random_value(0, made), random_value(0, made),
                      random_value(0, made), "other", random_value(0, made));
        size_t layout = i % 2 ? JSON_INDENT(2) : JSON_COMPACT;
        g_autofree char *expected =
            json_dumps(whole, layout | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
        g_autoptr(GString) text = json_format(whole, i % 2);
        g_assert_cmpstr(g_string_truncate(text, text->len - 1)->str, ==, expected);
        g_autoptr(json_t) read = json_parse_sharing(text, "threads");
        g_assert_true(json_equal(read, whole));
        g_string_truncate(text, (size_t)g_test_rand_int_range(0, (int)text->len));
        g_assert_null(json_parse_sharing(text, "threads"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/spans/whole", test_agrees_with_jansson);
    g_test_add_func("/spans/cut", test_cut_text_loses_its_last_item);
    g_test_add_func("/spans/shared", test_shared_values_are_written_and_read_as_by_jansson);
    return g_test_run();
}
