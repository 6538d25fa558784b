#include "report/html/timeline.h"

#include <math.h>

#include "report/html/markup.h"

enum {
    WIDTH = 330,
    TOP = 22,
    PLOT_HEIGHT = 60,
    HEIGHT = TOP + PLOT_HEIGHT + 20,
};

/* Each sample covers the time since the one before. */
static double get_start_seconds(const json_t *history, size_t index)
{
    const double tick_seconds = 0.25;
    return index ? json_get_measure(json_array_get(history, index - 1), "seconds_ago")
                 : json_get_measure(json_array_get(history, 0), "seconds_ago") + tick_seconds;
}

static void draw_chart(GString *out, const json_t *history, const char *key, const char *title,
                       double min_scale)
{
    double span = fmax(get_start_seconds(history, 0), 1);
    double peak = NAN;
    for (size_t i = 0; i < json_array_size(history); i++)
        peak = fmax(peak, json_get_measure(json_array_get(history, i), key));
    g_autofree char *note =
        isnan(peak) ? g_strdup("not counted") : g_strdup_printf("peak %.0f", peak);
    markup_add(
        out,
        "<svg role=\"img\" aria-label=\"%s\" width=\"%d\" height=\"%d\"><text y=\"14\">%s</text>"
        "<text class=\"faint\" x=\"%d\" y=\"14\" text-anchor=\"end\">%s</text>",
        title, WIDTH, HEIGHT, title, WIDTH, note);
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *sample = json_array_get(history, i);
        double value = json_get_measure(sample, key);
        double height = fmax(PLOT_HEIGHT * value / fmax(peak, min_scale), 1);
        double width = WIDTH *
                       (get_start_seconds(history, i) - json_get_measure(sample, "seconds_ago")) /
                       span;
        if (value >= 0 && width > 0)
            markup_add(out,
                       "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
                       "height=\"%.1f\"><title>%.0f</title></rect>",
                       WIDTH * (1 - get_start_seconds(history, i) / span),
                       TOP + PLOT_HEIGHT - height, width * 0.9, height, value);
    }
    markup_add(
        out,
        "<line x2=\"%d\" y1=\"%d\" y2=\"%d\"/><text class=\"faint\" y=\"%d\">%.0f s before</text>"
        "<text class=\"faint\" x=\"%d\" y=\"%d\" text-anchor=\"end\">the look</text></svg>",
        WIDTH, TOP + PLOT_HEIGHT, TOP + PLOT_HEIGHT, HEIGHT - 4, span, WIDTH, HEIGHT - 4);
}

void timeline_draw(GString *out, const json_t *history)
{
    g_string_append(out, "<section><h2>Timeline</h2>");
    if (json_array_size(history) == 0) {
        g_string_append(out, "<p class=\"note\">hangwatchd was not watching this process, so there "
                             "is none.</p></section>\n");
        return;
    }
    g_string_append(out, "<div class=\"charts\">");
    draw_chart(out, history, "cpu_percent", "CPU, %", 100);
    draw_chart(out, history, "ioctls_per_second", "Ioctls a second", 1);
    draw_chart(out, history, "signals_per_second", "Signals a second", 1);
    g_string_append(out, "</div></section>\n");
}
