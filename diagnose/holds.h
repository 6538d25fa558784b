/* The ways in which a thread can be held at one point of its program, and for how long it has been.
 */
#pragma once

#include "lib/model/wait-graph.h"

typedef enum {
    HOLD_NONE,
    HOLD_BLOCKED,  /* In a wait that only another thread or process can end. */
    HOLD_RETRYING, /* The same, but with a timeout after which it waits again. */
    HOLD_AWAITING, /* For data or a device, with no timeout and no known source. */
    HOLD_POLLING,  /* Between short sleeps it looks at nothing but memory. */
    HOLD_SPINNING,
} HoldKind;

typedef struct {
    HoldKind kind;
    double seconds;   /* 0 if not known. */
    bool has_effects; /* Between retries, as in logging that it still waits. */
} Hold;

Hold node_get_hold(const Node *node);
/* Whether an event loop has called the code that it is in. */
bool thread_is_in_dispatch(const Thread *thread);
/* Whether it reads from a terminal. */
bool thread_awaits_terminal(const Thread *thread);
/* Whether it awaits input with no timeout, and not from a person or as an event loop. */
bool thread_awaits_data(const Thread *thread);
bool process_has_windows(const Process *process);
/* Whether its process has a window whose events it has stopped handling. */
bool node_blocks_window(const Graph *graph, const Node *node);
