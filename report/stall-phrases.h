/* Words for what the agent's state says of a wait. */
#pragma once

#include "lib/model/wait-graph.h"

/* What follows "waits in clFinish": ": kernel blur on queue 1 has run for 3 s". NULL if the agent
 * state says nothing. */
char *phrase_stall(const Node *node);
/* NULL unless the program itself has left something undone. */
const char *stall_advice(const Stall *stall);
