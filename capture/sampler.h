/* Samples a running thread through perf, which never stops it. */
#pragma once

#include "lib/model/frames.h"

typedef struct Sampler Sampler;

/* Both return NULL if the kernel refuses. */
Sampler *sampler_of_registers(pid_t tid, double period_seconds);
/* Takes one sample, with the stack, as soon as the thread runs. */
Sampler *sampler_of_stack(pid_t tid);
void sampler_free(void *item);

/* Appends what has arrived to an array of Sample. */
void sampler_take_registers(Sampler *sampler, GArray *samples);
/* `kernel_addresses` is an array of uint64_t, innermost first. */
bool sampler_take_stack(Sampler *sampler, Stack *stack, GArray *kernel_addresses);
