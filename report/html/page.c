#include "report/html/page.h"

#include "lib/model/verdict.h"
#include "report/html/flame.h"
#include "report/html/markup.h"
#include "report/html/timeline.h"
#include "report/html/waits.h"
#include "report/job/merged-text.h"
#include "report/job/rank-ranges.h"
#include "report/text/api-text.h"
#include "report/text/frame-text.h"
#include "report/text/gpu-text.h"
#include "report/text/report-text.h"
#include "report/text/stacks-text.h"

static void add_items(GString *out, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        markup_add(out, "<li>%s</li>", json_string_value(json_array_get(sentences, i)) ?: "");
}

static GString *begin_with_verdict(const char *title, const json_t *verdict)
{
    GString *out = markup_begin(title);
    /* A stopped process is highlighted too. */
    VerdictKind kind;
    bool is_healthy =
        verdict_kind_parse(json_get_text(verdict, "kind", ""), &kind) && kind == VERDICT_NONE;
    markup_add(out, "<h1 class=\"%s\">%s</h1><p class=\"summary\">%s</p><ul>",
               is_healthy ? "" : "hang", title, json_get_text(verdict, "summary", ""));
    add_items(out, json_object_get(verdict, "chain"));
    add_items(out, json_object_get(verdict, "evidence"));
    g_string_append(out, "</ul>\n");
    if (json_get_text(verdict, "next", nullptr))
        markup_add(out, "<p><b>Next:</b> %s</p>", json_get_text(verdict, "next", nullptr));
    return out;
}

static void add_process(Flame *flame, const json_t *entry, GHashTable *culprits, bool with_name)
{
    const json_t *threads = json_object_get(entry, "threads");
    const ReportFrame root = {.function =
                                  json_get_text(json_object_get(entry, "process"), "name", "?"),
                              .module = "process"};
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *thread = json_array_get(threads, i);
        const json_t *stack = json_object_get(thread, "frames");
        stack = json_array_size(stack) ? stack : json_object_get(thread, "kernel_frames");
        g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(ReportFrame));
        if (with_name)
            g_array_append_val(frames, root);
        for (size_t depth = json_array_size(stack); depth-- > 0;) {
            const ReportFrame frame = frame_from_json(json_array_get(stack, depth));
            if (!frame.is_plumbing)
                g_array_append_val(frames, frame);
        }
        g_autofree char *owner = g_strdup_printf("%lld \"%s\"", json_get_int(thread, "tid"),
                                                 json_get_text(thread, "name", "?"));
        flame_add(flame, frames, 1, owner, thread_is_culprit(thread, culprits));
    }
}

GString *page_render_report(const json_t *report)
{
    const json_t *verdict = json_object_get(report, "verdict");
    const json_t *others = json_object_get(report, "others");
    g_autofree char *title = report_title(report);
    GString *out = begin_with_verdict(title, verdict);
    waits_draw(out, report);
    g_autoptr(GHashTable) culprits = culprit_set_new(json_object_get(verdict, "culprits"));
    Flame *flame = flame_new("thread");
    for (size_t i = 0; i <= json_array_size(others); i++)
        add_process(flame, i ? json_array_get(others, i - 1) : report, culprits,
                    json_array_size(others) > 0);
    flame_draw(flame, out);
    timeline_draw(out, json_object_get(report, "history"));

    GString *work = g_string_new(nullptr);
    GString *driver = g_string_new(nullptr);
    api_text(work, json_object_get(report, "api"),
             (pid_t)json_get_int(json_object_get(report, "process"), "pid"));
    gpu_text(driver, json_object_get(report, "gpu"));
    markup_text_section(out, "Outstanding work", work);
    markup_text_section(out, "Driver state", driver);
    markup_text_section(out, "The whole report", report_text(report));
    return markup_end(out);
}

static void add_branches(Flame *flame, const json_t *branches, GArray *path)
{
    for (size_t i = 0; i < json_array_size(branches); i++) {
        const json_t *branch = json_array_get(branches, i);
        const json_t *frames = json_object_get(branch, "frames");
        guint depth = path->len;
        for (size_t j = 0; j < json_array_size(frames); j++) {
            const ReportFrame frame = frame_from_json(json_array_get(frames, j));
            g_array_append_val(path, frame);
        }
        g_autofree char *owner = ranks_format_label(json_get_text(branch, "ranks", ""));
        if (json_array_size(json_object_get(branch, "branches")) == 0)
            flame_add(flame, path, (unsigned)json_get_int(branch, "count"), owner,
                      json_get_bool(branch, "odd"));
        add_branches(flame, json_object_get(branch, "branches"), path);
        g_array_set_size(path, depth);
    }
}

GString *page_render_merge(const json_t *merged)
{
    g_autofree char *title = merged_format_title(merged);
    GString *out = begin_with_verdict(title, json_object_get(merged, "verdict"));
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(ReportFrame));
    Flame *flame = flame_new("rank");
    add_branches(flame, json_object_get(merged, "tree"), path);
    flame_draw(flame, out);
    markup_text_section(out, "The whole report", merged_format_text(merged));
    return markup_end(out);
}
