#include "report/html/flame.h"

#include <math.h>

#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "report/html/markup.h"
#include "report/text/frame-text.h"

enum {
    MAX_DEPTH = 200,
    /* Browsers flatten elements that nest much deeper than twice this. */
    MAX_FORKS = 100,
};

typedef struct Cell {
    const struct Cell *parent;
    const char *function, *module; /* Interned, as is `owner`. */
    const char *owner;             /* The first thread or ranks whose stack ends here. */
    unsigned count, leaf_count;
    bool has_culprit, is_culprit_leaf;
    double width;
    GPtrArray *children;
} Cell;

struct Flame {
    const char *unit;
    Cell root;
    GHashTable *cells; /* A set of Cell, by `parent`, `function` and `module`. */
};

static guint hash_cell(const void *item)
{
    const Cell *cell = item;
    return (guint)hash_mix(hash_mix((uintptr_t)cell->parent, (uintptr_t)cell->module),
                           (uintptr_t)cell->function);
}

static gboolean are_cells_equal(const void *a, const void *b)
{
    const Cell *first = a;
    const Cell *second = b;
    return first->parent == second->parent && first->function == second->function &&
           first->module == second->module;
}

static void free_cell(void *cell)
{
    g_ptr_array_unref(((Cell *)cell)->children);
    g_free(cell);
}

Flame *flame_new(const char *unit)
{
    Flame *flame = g_new(Flame, 1);
    *flame = (Flame){unit,
                     {.children = g_ptr_array_new()},
                     g_hash_table_new_full(hash_cell, are_cells_equal, free_cell, nullptr)};
    return flame;
}

static const char *intern_frame_text(const ReportFrame *frame, FrameStyle style)
{
    g_autofree char *text = frame_format(frame, style);
    return g_intern_string(text);
}

static Cell *ensure_cell(Flame *flame, Cell *parent, const ReportFrame *frame)
{
    const char *module = intern_frame_text(frame, FRAME_STYLE_FLAME_MODULE);
    const char *function = intern_frame_text(frame, FRAME_STYLE_FLAME_NAME);
    /* Recursion is collapsed, or it would split stacks that differ only in its depth. */
    if (function == parent->function && module == parent->module)
        return parent;
    const Cell key = {.parent = parent, .function = function, .module = module};
    Cell *cell = g_hash_table_lookup(flame->cells, &key);
    if (!cell) {
        cell = g_memdup2(&key, sizeof(key));
        cell->children = g_ptr_array_new();
        g_hash_table_add(flame->cells, cell);
        g_ptr_array_add(parent->children, cell);
    }
    return cell;
}

void flame_add(Flame *flame, const GArray *frames, unsigned count, const char *owner,
               bool is_culprit)
{
    Cell *cell = &flame->root;
    unsigned depth = 0;
    FOR_EACH_VALUE(ReportFrame, frame, frames) {
        Cell *next = depth < MAX_DEPTH ? ensure_cell(flame, cell, frame) : cell;
        if (next == cell)
            continue;
        cell = next;
        depth++;
        cell->count += count;
        cell->has_culprit = cell->has_culprit || is_culprit;
    }
    cell->leaf_count += count;
    cell->owner = cell->owner ?: g_intern_string(owner);
    cell->is_culprit_leaf = cell->is_culprit_leaf || is_culprit;
}

/* One thread among a thousand must still be seen, and a culprit be read. */
static double compute_leaf_width(const Cell *cell, double min_culprit_width)
{
    return MAX(sqrt(cell->leaf_count), cell->is_culprit_leaf ? min_culprit_width : 0);
}

static double compute_widths(Cell *cell, double min_culprit_width)
{
    cell->width = compute_leaf_width(cell, min_culprit_width);
    FOR_EACH(Cell, child, cell->children)
        cell->width += compute_widths(child, min_culprit_width);
    return cell->width;
}

static int compare_cells(const void *a, const void *b)
{
    const Cell *first = *(Cell *const *)a;
    const Cell *second = *(Cell *const *)b;
    return second->has_culprit - first->has_culprit
               ?: (second->width > first->width) - (second->width < first->width);
}

static void draw_leaf(const Flame *flame, const Cell *cell, double width, GString *out)
{
    g_autofree char *label = cell->leaf_count == 1 || !g_str_equal(flame->unit, "thread")
                                 ? g_strdup(cell->owner)
                                 : g_strdup_printf("%u threads", cell->leaf_count);
    markup_add(out,
               "<div class=\"branch\" style=\"flex-grow:%.0f\"><div class=\"frame count\" "
               "title=\"%s\">%s</div></div>",
               100 * width, label, label);
}

static void draw_fork(const Flame *flame, const Cell *cell, int fork_depth, GString *out)
{
    double remaining_width = cell->width;
    g_ptr_array_sort(cell->children, compare_cells);
    g_string_append(out, "<div class=\"fork\">");
    FOR_EACH(Cell, child, cell->children) {
        const Cell *last = child;
        remaining_width -= child->width;
        markup_add(out, "<div class=\"branch\" style=\"flex-grow:%.0f\">", 100 * child->width);
        for (;; last = last->children->pdata[0]) {
            markup_add(out, "<div class=\"frame%s\" title=\"%s (%s): %u %s%s\">%s</div>",
                       last->has_culprit ? " culprit" : "", last->function, last->module,
                       last->count, flame->unit, last->count == 1 ? "" : "s", last->function);
            if (last->children->len != 1 || last->leaf_count > 0)
                break;
        }
        if (fork_depth < MAX_FORKS)
            draw_fork(flame, last, fork_depth + 1, out);
        g_string_append(out, "</div>\n");
    }
    if (cell->leaf_count > 0)
        draw_leaf(flame, cell, remaining_width, out);
    g_string_append(out, "</div>");
}

void flame_draw(Flame *flame, GString *out)
{
    (void)compute_widths(&flame->root, compute_widths(&flame->root, 0) / 3);
    markup_add(
        out,
        "<section><h2>Stacks</h2><p class=\"note\">Calls run downwards. Wider means more %ss, "
        "though not in proportion; red leads to a culprit.</p><div class=\"flame\">",
        flame->unit);
    draw_fork(flame, &flame->root, 0, out);
    g_string_append(out, "</div></section>\n");
    g_hash_table_unref(flame->cells);
    g_ptr_array_unref(flame->root.children);
    g_free(flame);
}
