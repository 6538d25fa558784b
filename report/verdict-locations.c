#include "report/verdict-locations.h"

#include <string.h>

#include "report/text/frame-text.h"

static void replace_in_strings(json_t *value, const char *old_text, const char *new_text)
{
    const char *key;
    json_t *item;
    for (size_t i = 0; i < json_array_size(value); i++)
        replace_in_strings(json_array_get(value, i), old_text, new_text);
    json_object_foreach(value, key, item)
        replace_in_strings(item, old_text, new_text);
    const char *match = strstr(json_string_value(value) ?: "", old_text);
    /* A longer offset is another location. */
    if (!match || g_ascii_isxdigit(match[strlen(old_text)]))
        return;
    g_autoptr(GString) text = g_string_new(json_string_value(value));
    g_string_replace(text, old_text, new_text, 1);
    json_string_set(value, text->str);
}

void verdict_rename_location(json_t *verdict, const char *module, const char *offset,
                             const char *function)
{
    static const char *const keys[] = {"summary", "chain", "waits", "evidence"};
    g_autofree char *old_text =
        frame_format(&(ReportFrame){.module = module, .offset = offset}, FRAME_STYLE_SITE);
    g_autofree char *new_text =
        frame_format(&(ReportFrame){.function = function, .module = module}, FRAME_STYLE_SITE);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        replace_in_strings(json_object_get(verdict, keys[i]), old_text, new_text);
}
