#include "lib/base/text.h"

#include <signal.h>
#include <string.h>

enum {
    LINE_WIDTH = 80
};

static bool is_harmless(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

static void append_escaped(GString *out, const char *text)
{
    while (*text) {
        const char *plain = text;
        while (g_ascii_isprint(*text) || *text == '\t')
            text++;
        g_string_append_len(out, plain, text - plain);
        if (!*text)
            break;
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(c) && is_harmless(c)) {
            g_string_append_unichar(out, c);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (guchar)*text++);
        }
    }
}

void text_line(GString *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *line = g_strdup_vprintf(format, args);
    va_end(args);
    append_escaped(out, g_strchomp(line));
    g_string_append_c(out, '\n');
}

void text_paragraph(GString *out, int indent, const char *text)
{
    while (*text) {
        const char *end = strchrnul(text, ' ');
        for (const char *next = end; *next && next - text <= LINE_WIDTH - indent;) {
            next = strchrnul(next + 1, ' ');
            if (next - text <= LINE_WIDTH - indent)
                end = next;
        }
        text_line(out, "%*s%.*s", indent, "", (int)(end - text), text);
        text = *end ? end + 1 : end;
    }
}

void text_list_separator(GString *out, size_t index, size_t count)
{
    if (index > 0)
        g_string_append(out, index + 1 == count ? " and " : ", ");
}

char *text_duration(double seconds)
{
    if (seconds < 0.9995)
        return g_strdup_printf("%.0f ms", seconds * 1000);
    if (seconds < 120)
        return g_strdup_printf("%.1f s", seconds);
    if (seconds < 7200)
        return g_strdup_printf("%.0f min", seconds / 60);
    return g_strdup_printf("%.1f h", seconds / 3600);
}

char *text_signal_name(int number)
{
    const char *name = sigabbrev_np(number);
    if (name)
        return g_strconcat("SIG", name, nullptr);
    return g_strdup_printf("SIGRTMIN%+d", number - SIGRTMIN);
}

const char *text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (g_str_has_prefix(text, *prefixes))
            return true;
    return false;
}

bool text_contains_any(const char *name, const char *const *parts)
{
    for (; name && *parts; parts++)
        if (strstr(name, *parts))
            return true;
    return false;
}

char *exit_status_text(int status)
{
    g_autofree char *signal = WIFSIGNALED(status) ? text_signal_name(WTERMSIG(status)) : nullptr;
    return signal ? g_strdup_printf("was killed by %s", signal)
                  : g_strdup_printf("exited with status %d", WEXITSTATUS(status));
}
