/* Work on a queue. See objects.h for the common rules. There are two kinds, by how completion is
 * observed:
 *
 * - A command's completion is reported for that command, as by a driver's callback.
 * - A submission's is inferred: from a fence or timeline that it signals, from a later submission
 *   on its queue, or from the queue being idle. A marker that a device writes after some launches
 *   is a timeline.
 *
 * Add either before calling the driver, which may block, or complete it before returning. */
#pragma once

#include "agent/launch-batch.h"

/* A program need never ask whether its submissions have completed, so older ones are evicted. */
static constexpr uint64_t MAX_SUBMISSIONS_PER_QUEUE = 64;

typedef struct {
    const char *name;     /* Of its kernel; may be NULL. */
    uint64_t history_key; /* Operations with one key are expected to take similar times. */
} OperationInfo;

typedef struct {
    OperationInfo operation;
    uint32_t order_flags; /* FLAG_BARRIER and FLAG_AFTER_ALL. */
    const Launch *launch; /* NULL unless it may start a launch batch. */
} CommandInfo;

/* All zeroes if the command was not recorded. */
typedef struct {
    AgentRef ref;
    unsigned fifo;     /* If nonzero, `ref * AGENT_FIFOS + fifo` fits in a pointer. */
    bool starts_batch; /* It is worth passing to batch_open. */
    AgentWait *waits;  /* For event_add_wait, while the lock is held. */
} Command;

Command command_add(Call *call, StateWriter *writer, uint64_t queue_handle,
                    const CommandInfo *info);
/* `fifo` is the command's, or 0. With a FIFO, this also completes the earlier commands in it, and
 * usually takes no lock. */
void command_complete(AgentRef command, unsigned fifo);
/* Ends only this command, and adds its duration to no kernel's history. */
void command_discard(AgentRef command);
/* Discards the commands that depend on `failed`, directly or through their queues' order. */
void commands_cancel_dependents(StateWriter *writer, AgentRecord *failed);

/* `queue` is from queue_find_or_add. */
AgentRecord *submission_add(Call *call, StateWriter *writer, AgentRecord *queue,
                            const OperationInfo *info);
/* A record holds one signal. The timeline notes one that is replaced, or has no `submission`. */
void submission_set_signal(StateWriter *writer, AgentRecord *submission, AgentWait signal);
/* Also completes those before it on its queue, and advances the timelines that they signal. */
void submission_complete(StateWriter *writer, AgentRef submission);
