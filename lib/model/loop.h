/* What a busy thread's samples show. */
#pragma once

#include <stdint.h>

typedef enum {
    LOOP_UNKNOWN, /* Too few samples. */
    LOOP_ADVANCES,
    LOOP_REPEATS,
    LOOP_IN_KERNEL, /* Never left one system call. */
} LoopKind;

typedef struct {
    LoopKind kind;
    double counter_rate; /* Of its poll counter, in steps a second of CPU time; 0 if it has none. */
    bool reads_clock;
    bool yields;
    bool makes_calls;
    bool is_simple;     /* Goes through so few states that a counter beside them only counts. */
    uint64_t live_from; /* Its stack below this is scratch space. */
} Loop;
