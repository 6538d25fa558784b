/* A batch is one record, and one callback, for up to 32 launches in a row of a quick kernel. A
 * driver's callback alone adds about 5% to an empty kernel. Progress within a batch cannot be
 * seen, so one starts only once the very same launch has proved quick, with nothing changed since.
 */
#pragma once

#include "agent/calls.h"

typedef struct LaunchBatch LaunchBatch;

/* A kernel's handle is as good as its name, because making another kernel closes the batch. */
typedef struct {
    uint64_t queue, kernel, sizes;
} Launch;

/* Called when a batch closes, with no lock held. It is to arrange for command_complete once
 * `event`, the API's object for the newest launch, is signalled. */
typedef void BatchCloseHandler(AgentRef command, void *event);

/* Locks and returns the batch that this launch can be added to, and enters the call; else NULL. */
LaunchBatch *batch_join(const Launch *launch, Call *call, const AgentName *name);
/* Counts a launch that succeeded. Returns the previous launch's event, for the caller to release.
 */
void *batch_add_launch(LaunchBatch *batch, void *event);
/* Follows batch_join. Closes the batch if it is full. */
void batch_unlock(LaunchBatch *batch);
/* Closes the open batch, if there is one. */
void batch_close(void);

/* For a call after which a kernel could take longer, such as one that sets an argument. */
void batch_note_change(void);

/* Sees every command as it is recorded. `launch` is NULL unless it could start a batch. */
bool batch_is_worthwhile(StateWriter *writer, const Launch *launch, const AgentRecord *queue,
                         const AgentRecord *command);
/* Takes ownership of `event`. Fails if another thread has the batch. */
bool batch_open(const Launch *launch, const Call *call, AgentRef ref, void *event,
                BatchCloseHandler *on_close);
