/* Words for each kind of wait. */
#pragma once

#include "lib/model/wait-graph.h"

/* What a sleeping thread waits for: "for mutex scene_lock", "to write to a pipe". */
char *phrase_wait(const Node *node);
