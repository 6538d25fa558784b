#include "report/text/report-text.h"

#include "lib/base/text.h"
#include "lib/model/verdict.h"
#include "report/text/api-text.h"
#include "report/text/gpu-text.h"
#include "report/text/job-text.h"
#include "report/text/stacks-text.h"

static void append_labelled(GString *out, const char *label, const char *text)
{
    if (!text || !*text)
        return;
    g_autofree char *line = g_strconcat(label, text, nullptr);
    text_paragraph(out, 2, line);
}

static void append_sentences(GString *out, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        append_labelled(out, "", json_string_value(json_array_get(sentences, i)));
}

static void append_processes(GString *out, const char *label, const json_t *processes,
                             const char *separator)
{
    g_autoptr(GString) list = g_string_new(nullptr);
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        g_string_append_printf(list, "%s%s (%lld)", i ? separator : "",
                               json_get_text(process, "name", "?"), json_get_int(process, "pid"));
    }
    append_labelled(out, label, list->str);
}

char *report_title(const json_t *report)
{
    const json_t *process = json_object_get(report, "process");
    const json_t *verdict = json_object_get(report, "verdict");
    const char *kind_name = json_get_text(verdict, "kind", "?");
    VerdictKind kind;
    bool is_healthy = verdict_kind_parse(kind_name, &kind) && kind == VERDICT_NONE;
    const char *certainty =
        verdict_name_is_hang(kind_name) ? json_get_text(verdict, "certainty", nullptr) : nullptr;
    return g_strdup_printf("%s (pid %lld): %s%s%s", json_get_text(process, "name", "?"),
                           json_get_int(process, "pid"), is_healthy ? "no hang found" : kind_name,
                           certainty ? ", " : "", certainty ?: "");
}

static void append_verdict(GString *out, const json_t *report)
{
    const json_t *verdict = json_object_get(report, "verdict");
    g_autofree char *title = report_title(report);
    text_line(out, "%s", title);
    text_paragraph(out, 0, json_get_text(verdict, "summary", ""));
    g_string_append_c(out, '\n');
    append_sentences(out, json_object_get(verdict, "chain"));
    append_sentences(out, json_object_get(verdict, "evidence"));
    append_processes(out, "Waiting on it: ", json_object_get(verdict, "waiters"), ", ");
    append_processes(out, "Also stuck in the driver: ", json_object_get(verdict, "also_stuck"),
                     ", ");
    append_labelled(out, "Next: ", json_get_text(verdict, "next", nullptr));
}

static void append_process_title(GString *out, const json_t *process, const json_t *threads)
{
    size_t count = json_array_size(threads);
    text_line(out, "%s (pid %lld), %zu thread%s", json_get_text(process, "name", "?"),
              json_get_int(process, "pid"), count, count == 1 ? "" : "s");
}

static void append_context(GString *out, const json_t *report)
{
    const json_t *process = json_object_get(report, "process");
    const json_t *system = json_object_get(report, "system");
    g_autofree char *command = json_join(json_object_get(process, "command"), nullptr, " ");
    g_autofree char *preloads = json_join(json_object_get(process, "preloads"), nullptr, ", ");
    g_autofree char *job = job_info_text(json_object_get(process, "job"));

    g_string_append_c(out, '\n');
    text_line(out, "Run by %s on %s (Linux %s), captured %s", json_get_text(process, "user", "?"),
              json_get_text(system, "host", "?"), json_get_text(system, "kernel", "?"),
              json_get_text(report, "time", "?"));
    append_labelled(out, "Command: ", command);
    g_autofree char *environment = json_join(json_object_get(process, "environment"), nullptr, " ");
    append_labelled(out, "Environment: ", environment);
    append_labelled(out, "Job: ", job);
    append_processes(out, "Parents: ", json_object_get(process, "parents"), " < ");
    append_processes(out, "Children: ", json_object_get(process, "children"), ", ");
    const json_t *tracer = json_object_get(process, "tracer");
    if (json_is_object(tracer))
        text_line(out, "  Traced by: %s (%lld)", json_get_text(tracer, "name", "?"),
                  json_get_int(tracer, "pid"));
    append_labelled(out, "Preloaded: ", preloads);
    if (json_object_get(report, "core"))
        text_paragraph(
            out, 2,
            "Core: this bundle holds the process's raw memory, with any passwords and keys in it, "
            "so do not share it in public. 'tar -xf BUNDLE core' unpacks it for gdb.");
}

static void append_gaps(GString *out, const json_t *gaps)
{
    if (json_array_size(gaps) > 0)
        g_string_append(out, "\nNot collected\n");
    for (size_t i = 0; i < json_array_size(gaps); i++) {
        const json_t *gap = json_array_get(gaps, i);
        g_autofree char *label = g_strconcat(json_get_text(gap, "what", "?"), ": ", nullptr);
        append_labelled(out, label, json_get_text(gap, "why", "?"));
    }
}

GString *report_text(const json_t *report)
{
    GString *out = g_string_new(nullptr);
    const json_t *process = json_object_get(report, "process");
    const json_t *threads = json_object_get(report, "threads");
    const json_t *verdict = json_object_get(report, "verdict");
    const json_t *culprits = json_object_get(verdict, "culprits");
    if (verdict)
        append_verdict(out, report);
    else
        append_process_title(out, process, threads);
    stacks_text(out, threads, culprits);
    api_text(out, json_object_get(report, "api"), (pid_t)json_get_int(process, "pid"));

    const json_t *others = json_object_get(report, "others");
    for (size_t i = 0; i < json_array_size(others); i++) {
        const json_t *other = json_array_get(others, i);
        g_string_append(out, "\nAlso on the chain: ");
        append_process_title(out, json_object_get(other, "process"),
                             json_object_get(other, "threads"));
        stacks_text(out, json_object_get(other, "threads"), culprits);
    }
    gpu_text(out, json_object_get(report, "gpu"));
    if (verdict)
        append_context(out, report);
    append_gaps(out, json_object_get(report, "gaps"));
    return out;
}
