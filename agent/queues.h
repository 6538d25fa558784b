/* Queues, and the calls that wait until they are empty. See objects.h for the common rules.
 *
 * A queue holds one of the two kinds of operation in operations.h. A queue of submissions is
 * in-order and belongs to a `device`, which is any nonzero key. A queue of commands has none. */
#pragma once

#include "agent/calls.h"

/* The queue `handle`, or if that is 0, every queue of `device`. */
typedef struct {
    uint64_t handle;
    uint64_t device; /* 0 for a queue of commands. */
} QueueSet;

/* For commands. object_add_references ends its life. */
void queue_create(Call *call, uint64_t handle, bool is_out_of_order);
/* For submissions. queues_destroy ends its life. */
AgentRecord *queue_find_or_add(Call *call, StateWriter *writer, uint64_t handle, uint64_t device);
/* Completes their submissions, and removes them. */
void queues_destroy(QueueSet set);

/* For a barrier whose completion cannot be observed, and which therefore gets no record. */
void queue_add_unrecorded_barrier(uint64_t handle);

/* Marks `call` as blocked until the queues are empty. Returns false if queues_note_idle is
 * unnecessary afterwards. */
bool queues_begin_wait(Call *call, QueueSet set);
/* Everything on the queues has completed, including operations that were not recorded. */
void queues_note_idle(QueueSet set);
