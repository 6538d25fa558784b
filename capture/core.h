/* An ELF core file of a process that goes on running. Its stacks are as the capture copied them,
 * and the rest of its memory is as it is when it is read. */
#pragma once

#include "lib/procfs/target.h"

typedef struct Core Core;

/* Opens what needs privileges. NULL, with a gap, if there can be none. */
Core *core_prepare(const Target *target, Snapshot *snapshot);

typedef struct {
    void (*begin)(void *data, uint64_t size); /* Called first, with the total of what follows. */
    void (*append)(void *data, const char *bytes, size_t size);
    void *data;
} CoreSink;

void core_write(const Core *core, const CoreSink *sink);
void core_free(Core *core);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Core, core_free)
