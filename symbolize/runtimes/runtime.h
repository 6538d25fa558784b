/* The interface of a language runtime's reader. Readers run in the sandbox. One that finds a
 * version which it does not know adds a gap, and never guesses. */
#pragma once

#include "symbolize/module-cache.h"

typedef struct {
    Language language;
    /* Called after the native stacks are unwound. Returns the module that holds the runtime, or
     * NULL if the process does not run it. It sets each thread's `runtime_frames`, and refines the
     * waits that the runtime explains. */
    const char *(*read_threads)(Snapshot *snapshot, const Target *target, ModuleCache *cache);
    /* Called after naming, for each frame in that module: sets its `is_runtime_` members. */
    void (*classify_location)(CodeLocation *location);
} RuntimeReader;

extern const RuntimeReader python_reader;

/* Tries each reader. Returns the one that applies, or NULL. */
const RuntimeReader *runtime_read_threads(Snapshot *snapshot, const Target *target,
                                          ModuleCache *cache);
/* `reader` may be NULL. */
void runtime_classify_frames(const RuntimeReader *reader, const Process *process);
