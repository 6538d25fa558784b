#include "report/text/api-text.h"

#include "lib/base/text.h"
#include "report/agent-json.h"
#include "report/text/frame-text.h"

enum {
    MAX_WORK_SHOWN = 8,
    MAX_LOG_LINES = 12,
};

char *site_text(const json_t *site)
{
    return json_is_object(site) ? frame_format_json(site, FRAME_STYLE_SITE) : nullptr;
}

static void append_waits(GString *line, const json_t *waits)
{
    size_t i;
    const json_t *wait;
    json_array_foreach(waits, i, wait) {
        g_string_append(line, i ? ", " : "; waits for ");
        if (json_is_integer(json_object_get(wait, "value")))
            g_string_append_printf(line, "value %lld of ", json_get_int(wait, "value"));
        g_string_append(line, json_get_text(wait, "object", "?"));
    }
}

/* Takes `start`. */
static void append_entry(GString *out, char *start, const json_t *entry)
{
    g_autoptr(GString) line = g_string_new(start);
    g_autofree char *age = text_duration(json_get_measure(entry, "seconds"));
    g_autofree char *site = site_text(json_object_get(entry, "site"));
    g_string_append_printf(line, " %s ago%s%s", age, site ? " in " : "", site ?: "");
    append_waits(line, json_object_get(entry, "waits"));
    text_paragraph(out, 2, line->str);
    g_free(start);
}

static bool is_same_work(const json_t *entry, const json_t *other)
{
    return json_equal(json_object_get(entry, "name"), json_object_get(other, "name")) &&
           json_equal(json_object_get(entry, "site"), json_object_get(other, "site")) &&
           json_equal(json_object_get(entry, "waits"), json_object_get(other, "waits"));
}

static void append_work(GString *out, const json_t *work, const char *verb)
{
    size_t i = 0;
    for (size_t shown = 0; i < json_array_size(work) && shown < MAX_WORK_SHOWN; shown++) {
        const json_t *entry = json_array_get(work, i++);
        bool may_have_finished = json_get_bool(entry, "may_have_finished");
        append_entry(out,
                     g_strdup_printf("%s: %s, %s",
                                     may_have_finished ? "Not flushed" : "Outstanding",
                                     json_get_text(entry, "name", "?"), verb),
                     entry);
        size_t first_repeat = i;
        while (is_same_work(entry, json_array_get(work, i)))
            i++;
        if (i > first_repeat)
            text_line(out, "  ... and %s%zu more like it", i == AGENT_MAX_LISTED ? "at least " : "",
                      i - first_repeat);
    }
    if (i < json_array_size(work))
        text_line(out, "  ... and more, which the JSON lists");
}

static void append_failed_build(GString *out, const json_t *build)
{
    g_auto(GStrv) lines = g_strsplit(json_get_text(build, "log", ""), "\n", MAX_LOG_LINES + 1);
    if (json_get_int(build, "code") == 0 || !*lines)
        return;
    text_line(out, "  The log of %s:", json_get_text(build, "call", "?"));
    for (size_t i = 0; i < MAX_LOG_LINES && lines[i]; i++)
        if (*lines[i])
            text_line(out, "    %s", lines[i]);
}

/* By thread, since only there is their order exact. */
static void append_recent_calls(GString *out, const json_t *calls)
{
    size_t i;
    json_t *call, *thread_calls;
    const char *tid;
    g_autoptr(json_t) threads = json_object();
    json_array_foreach(calls, i, call) {
        g_autofree char *key = g_strdup_printf("%lld", json_get_int(call, "tid"));
        if (!json_object_get(threads, key))
            json_object_set_new(threads, key, json_array());
        json_array_append(json_object_get(threads, key), call);
    }
    json_object_foreach(threads, tid, thread_calls) {
        g_autofree char *names = json_join(thread_calls, "call", ", ");
        g_autofree char *line = g_strdup_printf("Last calls of thread %s: %s", tid, names);
        text_paragraph(out, 2, line);
    }
    if (json_array_size(calls) == 0)
        text_paragraph(out, 2, "Last calls: none");
}

void api_text(GString *out, const json_t *api, pid_t pid)
{
    size_t i;
    const json_t *entry;
    if (json_object_size(api) == 0)
        return;
    g_string_append_printf(out, "\nRecorded by the agent in pid %d\n", pid);
    json_array_foreach(json_object_get(api, "devices"), i, entry)
        text_line(out, "  %s device: %s", json_get_text(entry, "api", "?"),
                  json_get_text(entry, "name", "?"));
    json_array_foreach(json_object_get(api, "calls"), i, entry)
        append_entry(
            out,
            g_strdup_printf("Thread %lld %s %s", json_get_int(entry, "tid"),
                            json_object_get(entry, "polls") ? "began to poll with" : "entered",
                            json_get_text(entry, "call", "?")),
            entry);
    append_work(out, json_object_get(api, "commands"), "queued");
    append_work(out, json_object_get(api, "submissions"), "made");
    json_array_foreach(json_object_get(api, "errors"), i, entry)
        append_entry(out,
                     g_strdup_printf("%s failed with %s (%lld)", json_get_text(entry, "call", "?"),
                                     json_get_text(entry, "error", "?"),
                                     json_get_int(entry, "code")),
                     entry);
    json_array_foreach(json_object_get(api, "builds"), i, entry)
        append_failed_build(out, entry);
    append_recent_calls(out, json_object_get(api, "recent_calls"));
}

void platforms_text(GString *out, const json_t *platforms)
{
    size_t i, j;
    const json_t *platform, *device;
    json_array_foreach(platforms, i, platform) {
        text_line(out, "  %s: %s", json_get_text(platform, "api", "?"),
                  json_get_text(platform, "name", "?"));
        json_array_foreach(json_object_get(platform, "devices"), j, device)
            text_line(out, "    %s (%s), driver %s", json_get_text(device, "name", "?"),
                      json_get_text(device, "type", "?"), json_get_text(device, "driver", "?"));
    }
}
