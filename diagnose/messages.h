/* MPI polls while it waits, and keeps counters as it does. So in MPI, neither a busy thread nor a
 * changing state says anything: what counts is whether messages move. */
#pragma once

#include "lib/model/wait-graph.h"

Messages messages_of(const Thread *thread);
