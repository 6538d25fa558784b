#include "cli/run/final-report.h"

#include "cli/common/output.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/ipc/worker.h"
#include "lib/procfs/proc.h"

/* The signal is passed on only afterwards. */
static constexpr double STACKS_TIMEOUT_SECONDS = 1;

/* A cause ranks above the processes that it blocks. */
static int get_severity(const json_t *verdict)
{
    const char *name = json_get_text(verdict, "kind", verdict_kind_name(VERDICT_NONE));
    VerdictKind kind;
    if (!verdict_kind_parse(name, &kind))
        return 3;
    if (verdict_is_hang(kind))
        return kind == VERDICT_BLOCKED ? 2 : 3;
    return kind == VERDICT_STOPPED ? 1 : 0;
}

/* Within one severity, a leaf of the process tree ranks above its launchers. */
static double rate_report(const json_t *report)
{
    const json_t *threads = json_object_get(report, "threads");
    bool is_leaf =
        json_array_size(json_object_get(json_object_get(report, "process"), "children")) == 0;
    double cpu_seconds = 0;
    for (size_t i = 0; i < json_array_size(threads); i++)
        cpu_seconds += json_get_measure(json_array_get(threads, i), "cpu_seconds");
    double weight = cpu_seconds + (is_leaf ? 0.5 : 0);
    return get_severity(json_object_get(report, "verdict")) + weight / (weight + 1);
}

static json_t *summarize_capture(const Capture *capture, const json_t *report)
{
    const json_t *verdict = json_object_get(report, "verdict");
    return json_pack("{si sO? sO? sO? so so}", "pid", capture->pid, "name",
                     json_object_get(json_object_get(report, "process"), "name"), "kind",
                     json_object_get(verdict, "kind"), "summary",
                     json_object_get(verdict, "summary"), "bundle", json_text(capture->bundle),
                     "error", json_text(capture->error));
}

static void append_processes(GString *out, const json_t *processes)
{
    g_string_append(out, "\nThe command's processes:\n");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        g_autofree char *line = g_strdup_printf(
            "%s (pid %lld): %s", json_get_text(process, "name", "?"), json_get_int(process, "pid"),
            json_get_text(process, "summary", "not dumped."));
        text_paragraph(out, 2, line);
        text_line(out, "    %s",
                  json_get_text(process, "bundle", json_get_text(process, "error", "")));
    }
}

void final_report_print_timeout(Session *session, double timeout_seconds)
{
    g_autoptr(GArray) captures = session_capture(session, true, WORKER_DEADLINE_SECONDS);
    g_autoptr(json_t) processes = json_array();
    g_autoptr(json_t) best_report = nullptr;
    const Capture *best_capture = nullptr;
    FOR_EACH_VALUE(Capture, capture, captures) {
        g_autoptr(json_t) report = report_of_bundle(capture->fd, capture->bundle, nullptr);
        if (report || proc_live_thread(capture->pid))
            json_array_append_new(processes, summarize_capture(capture, report));
        if (report && (!best_report || rate_report(report) > rate_report(best_report))) {
            json_decref(best_report);
            best_report = g_steal_pointer(&report);
            best_capture = capture;
        }
    }
    if (session->arguments->json) {
        best_report = best_report ?: json_object();
        json_object_set_new(
            best_report, "timeout",
            json_pack("{sf sO}", "seconds", timeout_seconds, "processes", processes));
        session_print(json_format(best_report, true), true);
        return;
    }
    GString *text =
        best_capture ? report_printed(best_report, best_capture->fd, false) : g_string_new(nullptr);
    if (json_array_size(processes) > 1 || !best_capture || !best_capture->bundle)
        append_processes(text, processes);
    session_print(text, false);
}

/* The daemon's workers write these, but a line that commands the terminal is no part of them. */
static void append_lines(GString *out, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        text_line(out, "%s", *line);
}

GString *final_report_get_stacks(Session *session, const GArray *last_pids)
{
    g_autoptr(GArray) captures = session_capture(session, false, STACKS_TIMEOUT_SECONDS);
    g_autoptr(GHashTable) captured = g_hash_table_new(nullptr, nullptr);
    GString *out = g_string_new(nullptr);
    FOR_EACH_VALUE(Capture, capture, captures) {
        g_autofree char *stacks =
            capture->error ? nullptr : read_file("/proc/self/fd/%d", capture->fd);
        /* The stacks of one that was exiting are empty. */
        if (stacks && proc_live_thread(capture->pid)) {
            append_lines(out, stacks);
            g_hash_table_add(captured, GINT_TO_POINTER(capture->pid));
        }
    }
    FOR_EACH_VALUE(pid_t, pid, last_pids) {
        const char *location = g_hash_table_lookup(session->locations, GINT_TO_POINTER(*pid));
        g_autofree char *line = g_strconcat("Last seen: ", location, nullptr);
        if (location && !g_hash_table_contains(captured, GINT_TO_POINTER(*pid)))
            text_paragraph(out, 0, line);
    }
    return out;
}
