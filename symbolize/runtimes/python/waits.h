/* Finds what a Python thread's wait is for. To the kernel, each is the same semaphore. */
#pragma once

#include "lib/model/snapshot.h"
#include "lib/procfs/memory.h"

/* `thread_states` maps the address of each thread state to its Thread. `gil` is the main
 * interpreter's. */
void python_classify_waits(const Memory *memory, GHashTable *thread_states, uint64_t gil);
