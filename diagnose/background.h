/* Tells a thread that gets something done from one that only keeps ticking. */
#pragma once

#include "lib/model/wait-graph.h"

/* It uses much CPU time, or is in the middle of disk I/O. */
bool node_is_heavy(const Node *node);
/* It keeps waking on its own timer and returning to the same wait. */
bool node_is_ticking(const Node *node);
/* What it did during the capture changed something outside itself, or counted toward an end. */
bool node_shows_own_progress(const Node *node);
/* It ticks, does next to nothing each time, and has never moved data or woken another thread. */
bool node_is_housekeeping(const Node *node, GHashTable *known_wakers);
