/* Chooses, from all that was dumped, one run of one job and one process for each of its ranks. Both
 * functions take an array of ProcessFacts and return some of them, by rank. */
#pragma once

#include <glib.h>

/* The newest run's; NULL if no process has a rank. */
GPtrArray *ranks_choose(const GPtrArray *processes, unsigned *other_run_count);

/* Under torch.multiprocessing.spawn the ranks are children of one process on each node, and have
 * its rank or none. If that is so, this numbers them by node and pid; else it returns NULL. */
GPtrArray *ranks_number_spawned(GPtrArray *processes);
