/* Kernel stacks, as arrays of function names. No kernel address is ever kept. */
#pragma once

#include "lib/model/snapshot.h"

/* Reads those of sleeping threads: all of them, or only those that a verdict can depend on. */
void kernel_stacks_read(Snapshot *snapshot, Process *process, bool all);
/* Slow, because it reads every kernel symbol. */
GPtrArray *kernel_stack_from_addresses(const GArray *addresses);
