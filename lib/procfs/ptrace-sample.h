/* Stops a running thread for some microseconds, for what perf cannot or may not give. */
#pragma once

#include "lib/arch/arch.h"

typedef enum {
    PTRACE_SAMPLE_REGISTERS,
    PTRACE_SAMPLE_VECTORS,
    PTRACE_SAMPLE_STACK,
} PtraceSampleKind;

typedef struct {
    Registers registers;
    size_t size; /* Of what follows, in bytes: the vector registers, or the top of the stack. */
    uint64_t words[8192];
} PtraceSample;

static_assert(VECTOR_WORDS * sizeof(uint64_t) <= sizeof((PtraceSample){}.words));

/* Fails if the thread is asleep, is traced already, or does not stop soon; errno is then EPERM if
 * the kernel refused. */
bool ptrace_take_sample(pid_t tid, PtraceSampleKind kind, PtraceSample *ptrace_sample);
