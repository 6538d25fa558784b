#include "report/markdown.h"

#include <string.h>

#include "lib/base/text.h"
#include "report/text/api-text.h"
#include "report/text/gpu-text.h"
#include "report/text/report-text.h"
#include "report/text/stacks-text.h"

enum {
    /* Trackers refuse more than 64 kB. */
    MAX_BLOCK_SIZE = 12000,
    MAX_LINE_SIZE = 1000,
};

/* What the process chose must make no link, image, tag, mention or table. */
static void append_prose(GString *out, const char *markup, const char *text)
{
    g_autoptr(GString) line = g_string_new(nullptr);
    text_line(line, "%s", text ?: "");
    g_string_append(out, markup);
    for (const char *c = line->str; *c; c++) {
        bool is_in_word = c > line->str && g_ascii_isalnum(c[-1]) && g_ascii_isalnum(c[1]);
        if (strchr("\\`*[]<>&|~#!$", *c) || (*c == '_' && !is_in_word))
            g_string_append_c(out, '\\');
        g_string_append_c(out, *c);
        if (*c == '@' || (*c == ':' && c[1] == '/'))
            g_string_append(out, "&#8203;");
    }
}

/* Takes `text`. No line in an indented block can end it, as one could end a fenced block. */
static void append_block(GString *out, const char *title, GString *text)
{
    g_autoptr(GString) owned = text;
    g_auto(GStrv) lines = g_strsplit(g_strstrip(owned->str), "\n", -1);
    size_t limit = out->len + MAX_BLOCK_SIZE;
    if (*lines)
        g_string_append_printf(out, "\n**%s**\n\n", title);
    for (char **line = lines; *line && out->len < limit; line++)
        text_line(out, "    %.*s", MAX_LINE_SIZE, *line);
    if (out->len >= limit)
        text_line(out, "    ... the bundle has the rest");
}

/* The culprits', in whichever process, and the main thread's. */
static GString *format_relevant_stacks(const json_t *report, const json_t *culprits)
{
    g_autoptr(GHashTable) culprit_tids = culprit_set_new(culprits);
    g_autoptr(json_t) threads = json_array();
    const json_t *others = json_object_get(report, "others");
    for (size_t i = 0; i <= json_array_size(others); i++) {
        const json_t *process_threads =
            json_object_get(i ? json_array_get(others, i - 1) : report, "threads");
        for (size_t j = 0; j < json_array_size(process_threads); j++)
            if (i + j == 0 || thread_is_culprit(json_array_get(process_threads, j), culprit_tids))
                json_array_append(threads, json_array_get(process_threads, j));
    }
    GString *text = g_string_new(nullptr);
    stacks_text(text, threads, culprits);
    return text;
}

static void append_items(GString *out, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        append_prose(out, "- ", json_string_value(json_array_get(sentences, i)));
}

GString *markdown_text(const json_t *report)
{
    const json_t *process = json_object_get(report, "process");
    const json_t *verdict = json_object_get(report, "verdict");
    const json_t *system = json_object_get(report, "system");
    g_autofree char *title = report_title(report);
    g_autofree char *command = json_join(json_object_get(process, "command"), nullptr, " ");
    g_autofree char *environment = json_join(json_object_get(process, "environment"), nullptr, " ");
    GString *out = g_string_new(nullptr);
    append_prose(out, "### ", title);
    append_prose(out, "\n**Verdict:** ", json_get_text(verdict, "summary", nullptr));
    g_string_append_c(out, '\n');
    append_items(out, json_object_get(verdict, "chain"));
    append_items(out, json_object_get(verdict, "evidence"));
    append_block(out, "Stacks",
                 format_relevant_stacks(report, json_object_get(verdict, "culprits")));

    GString *setup = g_string_new(nullptr);
    text_line(setup, "Command: %s", command);
    if (*environment)
        text_line(setup, "Environment: %s", environment);
    text_line(setup, "Linux %s on %s; hangwatch %s; %s", json_get_text(system, "kernel", "?"),
              json_get_text(system, "machine", "?"), json_get_text(system, "hangwatch", "?"),
              json_get_text(report, "time", "?"));
    gpu_text(setup, json_object_get(report, "gpu"));
    api_text(setup, json_object_get(report, "api"), (pid_t)json_get_int(process, "pid"));
    append_block(out, "Set-up", setup);
    return out;
}
