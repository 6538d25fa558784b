/* From a copy of a stack to its frames. */
#pragma once

#include "symbolize/module-cache.h"

/* Sets the stack's frames. `blocked_signals` helps to tell which signal a handler is for. */
void unwind(ModuleCache *cache, const Memory *memory, uint64_t blocked_signals, Stack *stack);
