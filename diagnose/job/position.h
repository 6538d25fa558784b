/* Chooses the thread that represents a process, and reduces its stack to a Position. This is a step
 * of its own so that each report can be freed as soon as it has been read. */
#pragma once

#include "lib/model/job-facts.h"

/* Sets the `position`, `tid` and `is_wrapper` of `process`. Returns whether the main thread may
 * have left the communication to another, so that those should be tried. */
bool position_set_from_main_thread(ProcessFacts *process, const ThreadFacts *thread);
/* If `thread` communicates, it replaces the main thread, and this returns true. */
bool position_set_from_other_thread(ProcessFacts *process, const ThreadFacts *thread);
