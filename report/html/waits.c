#include "report/html/waits.h"

#include "report/html/markup.h"
#include "report/text/stacks-text.h"

enum {
    MAX_NODES = 48,
    MAX_NAME_LENGTH = 40,
    MAX_WAIT_LENGTH = 84,
    /* In pixels. Edges that skip a row or go back curve through the margin. */
    MARGIN = 110,
    BOX_WIDTH = 330,
    BOX_HEIGHT = 30,
    ROW_HEIGHT = 56,
    WIDTH = 1080,
};

typedef struct {
    const json_t *report;
    GHashTable *culprits;
    json_t *nodes; /* The verdict's waits, with the ends of their edges and the waiters. */
    uint64_t edges[MAX_NODES], reachable[MAX_NODES]; /* A bit for each other node. */
} WaitGraph;

static bool is_same_node(const json_t *node, const json_t *end)
{
    return json_get_int(node, "pid") == json_get_int(end, "pid") &&
           (!json_object_get(end, "tid") || json_get_int(node, "tid") == json_get_int(end, "tid"));
}

/* MAX_NODES if the graph is full. */
static size_t ensure_node(const WaitGraph *graph, json_t *end)
{
    size_t index = 0;
    while (index < json_array_size(graph->nodes) &&
           !is_same_node(json_array_get(graph->nodes, index), end))
        index++;
    if (index == json_array_size(graph->nodes) && index < MAX_NODES)
        json_array_append(graph->nodes, end);
    return index;
}

static void add_waiters(const WaitGraph *graph, const json_t *waiters, const json_t *waits)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(waiters); i++) {
        bool is_drawn = false;
        for (size_t j = 0; j < MIN(json_array_size(waits), MAX_NODES); j++)
            is_drawn =
                is_drawn || is_same_node(json_array_get(waits, j), json_array_get(waiters, i));
        count += !is_drawn;
    }
    g_autofree char *names = json_join(waiters, "name", ", ");
    if (count > 0)
        json_array_append_new(
            graph->nodes,
            json_pack("{so so s[{sI}]}", "label",
                      json_sprintf("%zu other process%s", count, count == 1 ? "" : "es"), "what",
                      json_text_take(g_strconcat("waiting on it: ", names, nullptr)), "on", "pid",
                      json_get_int(json_object_get(graph->report, "process"), "pid")));
}

static void connect_nodes(WaitGraph *graph)
{
    for (size_t from = 0; from < json_array_size(graph->nodes); from++) {
        const json_t *ends = json_object_get(json_array_get(graph->nodes, from), "on");
        for (size_t i = 0; i < json_array_size(ends); i++) {
            size_t to = ensure_node(graph, json_array_get(ends, i));
            graph->reachable[from] = graph->edges[from] |= to < MAX_NODES ? 1ULL << to : 0;
        }
    }
    for (size_t via = 0; via < MAX_NODES; via++)
        for (size_t from = 0; from < MAX_NODES; from++)
            if (graph->reachable[from] & 1ULL << via)
                graph->reachable[from] |= graph->reachable[via];
}

static char *format_node_name(const WaitGraph *graph, const json_t *node)
{
    const json_t *others = json_object_get(graph->report, "others");
    json_int_t pid = json_get_int(node, "pid");
    json_int_t tid = json_get_int(node, "tid");
    for (size_t i = 0; pid && i <= json_array_size(others); i++) {
        const json_t *entry = i ? json_array_get(others, i - 1) : graph->report;
        const json_t *process = json_object_get(entry, "process");
        const json_t *threads = json_object_get(entry, "threads");
        if (json_get_int(process, "pid") != pid)
            continue;
        for (size_t j = 0; tid != pid && j < json_array_size(threads); j++)
            if (json_get_int(json_array_get(threads, j), "tid") == tid)
                return g_strdup_printf("thread %lld \"%s\"", tid,
                                       json_get_text(json_array_get(threads, j), "name", "?"));
        return g_strdup_printf("%s (pid %lld)", json_get_text(process, "name", "?"), pid);
    }
    return pid ? g_strdup_printf("pid %lld", pid) : g_strdup(json_get_text(node, "label", "?"));
}

static char *ellipsize(const char *text, long max_length)
{
    g_autofree char *start = g_utf8_substring(text, 0, MIN(g_utf8_strlen(text, -1), max_length));
    return g_strconcat(start, g_utf8_strlen(text, -1) > max_length ? "..." : "", nullptr);
}

static void draw_node(GString *out, const WaitGraph *graph, int row)
{
    const json_t *node = json_array_get(graph->nodes, (size_t)row);
    g_autofree char *name = format_node_name(graph, node);
    g_autofree char *short_name = ellipsize(name, MAX_NAME_LENGTH);
    g_autofree char *what = ellipsize(json_get_text(node, "what", ""), MAX_WAIT_LENGTH);
    int top = row * ROW_HEIGHT + 1;
    markup_add(out,
               "<g class=\"node%s\"><title>%s %s</title><rect x=\"%d\" y=\"%d\" width=\"%d\" "
               "height=\"%d\" rx=\"6\"/>"
               "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text><text class=\"faint\" "
               "x=\"%d\" y=\"%d\">%s</text></g>",
               thread_is_culprit(node, graph->culprits) ? " culprit" : "", name,
               json_get_text(node, "what", ""), MARGIN, top, BOX_WIDTH, BOX_HEIGHT,
               MARGIN + BOX_WIDTH / 2, top + 20, short_name, MARGIN + BOX_WIDTH + 14, top + 20,
               what);
}

static void draw_edge(GString *out, const WaitGraph *graph, int from, int to)
{
    bool is_on_cycle = graph->reachable[to] & 1ULL << from;
    const char *class = is_on_cycle ? "edge cycle" : "edge";
    int start = from * ROW_HEIGHT + BOX_HEIGHT / 2 + (from == to ? 9 : 0);
    int end = to * ROW_HEIGHT + BOX_HEIGHT / 2 - (from == to ? 7 : 0);
    int bend = MARGIN - (to <= from ? 70 : 40);
    if (to == from + 1)
        markup_add(out, "<path class=\"%s\" d=\"M%d %dV%d\"/>", class, MARGIN + BOX_WIDTH / 2,
                   from * ROW_HEIGHT + BOX_HEIGHT + 1, to * ROW_HEIGHT - 1);
    else
        markup_add(out, "<path class=\"%s\" d=\"M%d %dC%d %d %d %d %d %d\"/>", class, MARGIN, start,
                   bend, start, bend, end, MARGIN - 2, end);
    if (is_on_cycle && to <= from)
        markup_add(out, "<text class=\"cycle\" x=\"8\" y=\"%d\">cycle</text>",
                   (start + end) / 2 + 4);
}

void waits_draw(GString *out, const json_t *report)
{
    const json_t *verdict = json_object_get(report, "verdict");
    const json_t *waits = json_object_get(verdict, "waits") ?: json_object_get(verdict, "culprits");
    g_autoptr(json_t) nodes = json_array();
    g_autoptr(GHashTable) culprits = culprit_set_new(json_object_get(verdict, "culprits"));
    WaitGraph graph = {report, culprits, nodes, {}, {}};
    if (json_array_size(waits) == 0)
        return;
    add_waiters(&graph, json_object_get(verdict, "waiters"), waits);
    for (size_t i = 0; i < json_array_size(waits); i++)
        (void)ensure_node(&graph, json_array_get(waits, i));
    connect_nodes(&graph);

    int count = (int)json_array_size(nodes);
    int height = count * ROW_HEIGHT - ROW_HEIGHT + BOX_HEIGHT + 2;
    markup_add(out,
               "<section><h2>Who waits on whom</h2><svg role=\"img\" aria-label=\"The wait graph\" "
               "width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">",
               WIDTH, height, WIDTH, height);
    for (int i = 0; i < 2; i++)
        markup_add(out,
                   "<marker id=\"%s\" markerUnits=\"userSpaceOnUse\" markerWidth=\"10\" "
                   "markerHeight=\"10\" refX=\"8\" refY=\"5\" orient=\"auto\"><path d=\"M0 0L10 "
                   "5L0 10z\"/></marker>",
                   i ? "cycle-tip" : "tip");
    for (int from = 0; from < count; from++) {
        draw_node(out, &graph, from);
        for (int to = 0; to < count; to++)
            if (graph.edges[from] & 1ULL << to)
                draw_edge(out, &graph, from, to);
    }
    g_string_append(out, "</svg></section>\n");
}
