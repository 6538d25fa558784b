/* Watches the memory that a process's looping threads could be making progress in. */
#pragma once

#include "lib/procfs/target.h"

typedef struct Changes Changes;

/* Chooses the memory from the samples so far, and takes the first copy. NULL if no thread
 * loops, or if some have yet to be sampled and there is time to try again. */
Changes *changes_start(Target *target, bool is_screening, bool is_last_chance);
void changes_copy_memory(Changes *changes);
/* Leaves the result in the process's snapshot. */
void changes_finish(Changes *changes, const Clocks *clocks);
