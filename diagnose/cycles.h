/* Finds cycles of waits that nothing could break. */
#pragma once

#include "lib/model/wait-graph.h"

/* Sets each node's `is_on_cycle`, in time linear in the number of edges. */
void graph_mark_cycles(Graph *graph);
/* Waits that go round in a circle through `process` and that nothing could break, as an array of
 * Node in which each waits on the next; or NULL. */
GPtrArray *graph_find_cycle(const Graph *graph, const Process *process);
