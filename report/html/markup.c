#include "report/html/markup.h"

#include "lib/base/text.h"

void markup_add(GString *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, args);
    va_end(args);
    /* GLib leaves newlines and direction overrides as they are. */
    g_autoptr(GString) line = g_string_new(nullptr);
    text_line(line, "%s", markup);
    g_string_append_len(out, line->str, (gssize)line->len - 1);
}

void markup_text_section(GString *out, const char *title, GString *text)
{
    g_autoptr(GString) owned = text;
    g_autofree char *escaped = g_markup_escape_text(owned->str + strspn(owned->str, "\n"), -1);
    if (!*escaped)
        return;
    markup_add(out, "<section><h2>%s</h2><pre>", title);
    g_string_append(g_string_append(out, escaped), "</pre></section>\n");
}

static const char style_sheet[] = {
#embed "style.css"
};

GString *markup_begin(const char *title)
{
    GString *out =
        g_string_new("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                     "style-src 'unsafe-inline'\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<style>");
    g_string_append_len(out, style_sheet, sizeof(style_sheet));
    markup_add(out, "</style>\n<title>%s</title></head><body><main>", title);
    return out;
}

GString *markup_end(GString *out)
{
    return g_string_append(out, "</main></body></html>\n");
}
