/* One step of unwinding, by a module's call frame information. libdw decodes the rules; they are
 * kept, because most threads go through the same few locations. */
#pragma once

#include "symbolize/module.h"

typedef struct UnwindRule UnwindRule;

/* A thread's memory: the copy of its stack where that reaches, else as it is now. */
typedef struct {
    const Stack *stack;
    const Memory *memory;
    const char *copy;
    size_t copy_size;
} StackView;

typedef enum {
    STEP_DONE,
    STEP_OUTERMOST,
    STEP_NEEDS_FRAME_POINTER,
    STEP_FAILED,
} Step;

bool stack_view_word(const StackView *view, uint64_t address, uint64_t *value);

/* NULL if the module has none for this offset. */
const UnwindRule *cfi_rule(Module *module, const Abi *abi, uint64_t offset);
bool cfi_is_signal_frame(const UnwindRule *rule);
Step cfi_step(const UnwindRule *rule, const StackView *view, const Registers *callee,
              Registers *caller);
