#include "lib/model/wait-graph.h"

void graph_clear(Graph *graph)
{
    for (unsigned i = 0; graph->nodes && i < graph->snapshot->thread_count; i++)
        g_clear_pointer(&graph->nodes[i].peers, g_ptr_array_unref);
    g_clear_pointer(&graph->nodes, g_free);
}
