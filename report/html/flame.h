/* Stacks merged into one picture, outermost frames on top. */
#pragma once

#include <glib.h>

typedef struct Flame Flame;

/* `unit` is what is counted: "thread". */
Flame *flame_new(const char *unit);
/* `frames` is an array of ReportFrame, outermost first. `owner` names those that have this stack.
 */
void flame_add(Flame *flame, const GArray *frames, unsigned count, const char *owner,
               bool is_culprit);
/* Frees it. */
void flame_draw(Flame *flame, GString *out);
