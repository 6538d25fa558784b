#include "cli/doctor/check-results.h"

#include "lib/base/text.h"

enum {
    LABEL_WIDTH = 10
};

static const char *const level_names[] = {
    [LEVEL_OK] = "ok", [LEVEL_NOTE] = "note", [LEVEL_BROKEN] = "broken"};

void check_results_add(json_t *check_results, Level level, const char *remedy, const char *format,
                       ...)
{
    va_list args;
    va_start(args, format);
    json_array_append_new(check_results,
                          json_pack("{ss so so}", "level", level_names[level], "text",
                                    json_text_take(g_strdup_vprintf(format, args)), "remedy",
                                    json_text(remedy)));
    va_end(args);
}

json_t *check_results_have_failure(const json_t *check_results)
{
    json_t *broken = json_array();
    size_t i;
    json_t *check_result;
    json_array_foreach(check_results, i, check_result) {
        bool is_new =
            g_str_equal(json_get_text(check_result, "level", ""), level_names[LEVEL_BROKEN]);
        for (size_t j = 0; is_new && j < json_array_size(broken); j++)
            is_new = !json_equal(json_array_get(broken, j), check_result);
        if (is_new)
            json_array_append(broken, check_result);
    }
    return broken;
}

void check_results_format(GString *out, const json_t *check_results)
{
    size_t i;
    const json_t *check_result;
    json_array_foreach(check_results, i, check_result) {
        const char *level = json_get_text(check_result, "level", "");
        size_t start = out->len;
        text_paragraph(out, LABEL_WIDTH, json_get_text(check_result, "text", "?"));
        g_string_overwrite(out, start + 2, level);
        g_autofree char *remedy =
            g_strconcat("Remedy: ", json_get_text(check_result, "remedy", nullptr), nullptr);
        if (json_get_text(check_result, "remedy", nullptr))
            text_paragraph(out, LABEL_WIDTH, remedy);
    }
}
