/* Builds the wait graph: what condition each thread is in, and whether anything could still move
 * it. */
#pragma once

#include "lib/model/wait-graph.h"

void graph_init(Graph *graph, const Snapshot *snapshot);

/* Whether it runs a Wayland server on a thread other than the main one. */
bool graph_serves_on_side_thread(const Process *process);
/* Whether it is a display server whose main thread must keep returning to its event loop. */
bool graph_must_serve(const Process *process);
/* Whether the process could yet act for one that waits on it. */
bool graph_process_is_live(const Graph *graph, const Process *process);
/* A thread that gets something done. A runtime's helper counts only while it computes. */
const Node *graph_find_working(const Graph *graph, const Process *process);
/* One of the program's own threads in this condition; the main thread if it is. */
const Node *graph_find(const Graph *graph, const Process *process, Condition condition);

void nodes_add_once(GPtrArray *nodes, const Node *node);
/* Follows owners, adding each node to `chain` if there is one. */
const Node *graph_follow_owners(const Graph *graph, const Node *node, GPtrArray *chain);
