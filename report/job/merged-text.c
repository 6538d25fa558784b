#include "report/job/merged-text.h"

#include "lib/base/text.h"
#include "report/job/rank-ranges.h"
#include "report/text/frame-text.h"

static constexpr size_t MAX_GAPS_LISTED = 4;

static void append_branches(GString *out, const json_t *branches, int indent)
{
    for (size_t i = 0; i < json_array_size(branches); i++) {
        const json_t *branch = json_array_get(branches, i);
        const json_t *frames = json_object_get(branch, "frames");
        g_autofree char *label = ranks_format_label(json_get_text(branch, "ranks", ""));
        text_line(out, "%*s[%s]%s", indent, "", label,
                  json_get_bool(branch, "odd") ? "  <- odd" : "");
        for (size_t depth = 0; depth < json_array_size(frames); depth++) {
            g_autofree char *frame =
                frame_format_json(json_array_get(frames, depth), FRAME_STYLE_POSITION);
            text_line(out, "%*s  %s", indent, "", frame);
        }
        append_branches(out, json_object_get(branch, "branches"), indent + 2);
    }
}

char *merged_format_title(const json_t *merged)
{
    const json_t *verdict = json_object_get(merged, "verdict");
    const char *certainty = json_get_text(verdict, "certainty", nullptr);
    const char *job = json_get_text(merged, "slurm_job", nullptr);
    size_t count = json_array_size(json_object_get(merged, "ranks"));
    return g_strdup_printf("%zu rank%s%s%s: %s%s%s", count, count == 1 ? "" : "s",
                           job ? " of Slurm job " : "", job ?: "",
                           certainty ? json_get_text(verdict, "kind", "?") : "no hang found",
                           certainty ? ", " : "", certainty ?: "");
}

static void append_verdict(GString *out, const json_t *merged)
{
    const json_t *verdict = json_object_get(merged, "verdict");
    const json_t *evidence = json_object_get(verdict, "evidence");
    const json_t *culprits = json_object_get(verdict, "culprits");
    g_autofree char *title = merged_format_title(merged);
    text_line(out, "%s", title);
    text_paragraph(out, 0, json_get_text(verdict, "summary", ""));
    g_string_append_c(out, '\n');
    for (size_t i = 0; i < json_array_size(evidence); i++) {
        text_paragraph(out, 2, json_string_value(json_array_get(evidence, i)));
        text_line(out, "    %s", json_get_text(json_array_get(culprits, i), "bundle", "?"));
    }
    const char *next = json_get_text(verdict, "next", nullptr);
    g_autofree char *advice = g_strconcat("Next: ", next, nullptr);
    if (next) {
        text_paragraph(out, 2, advice);
        g_string_append_c(out, '\n');
    }
}

static void append_gaps(GString *out, const json_t *gaps)
{
    size_t count = json_array_size(gaps);
    if (count > 0)
        g_string_append(out, "\nNot merged\n");
    for (size_t i = 0; i < MIN(count, MAX_GAPS_LISTED); i++)
        text_line(out, "  %s: %s", json_get_text(json_array_get(gaps, i), "what", "?"),
                  json_get_text(json_array_get(gaps, i), "why", "?"));
    if (count > MAX_GAPS_LISTED)
        text_line(out, "  ... and %zu more, which --json lists", count - MAX_GAPS_LISTED);
}

GString *merged_format_text(const json_t *merged)
{
    GString *out = g_string_new(nullptr);
    append_verdict(out, merged);
    append_branches(out, json_object_get(merged, "tree"), 0);
    append_gaps(out, json_object_get(merged, "gaps"));
    return out;
}
