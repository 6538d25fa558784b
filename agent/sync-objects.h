/* What operations and calls wait for. See objects.h for the common rules. The state of each is what
 * the program has been told: the model never queries a driver.
 *
 * - An event is signalled once: by its command, or by the program if it is a RECORD_USER_EVENT.
 * - A fence is signalled by a submission, and can be reset.
 * - A timeline is a counter that only increases, which submissions and the program signal. */
#pragma once

#include "agent/calls.h"

/* `handle` stands for `command` until that completes. */
void event_bind(AgentRef command, uint64_t handle);
/* Adds the event to `waits`, a command's or a call's, unless it has been signalled. */
void event_add_wait(StateWriter *writer, AgentWait *waits, uint64_t handle);
/* The program has asked for a callback when it is signalled. */
void event_note_callback(uint64_t handle);
/* Removes a user event. If it `has_failed`, the commands that depend on it are discarded. */
void event_signal(uint64_t handle, bool has_failed);

/* Both replace any record that has `handle`. `flags` takes FLAG_EXTERNAL, and for a fence,
 * FLAG_SIGNALLED. */
void fence_create(Call *call, uint64_t handle, uint32_t flags);
void timeline_create(Call *call, uint64_t handle, uint32_t flags, uint64_t initial_value);
/* Something that the agent does not see can signal this fence or timeline. */
void sync_object_mark_external(uint64_t handle);

/* `submission` is NULL if something unrecorded is to signal it. */
void fence_attach(StateWriter *writer, uint64_t handle, const AgentRecord *submission);
/* Both complete the submission that is attached. */
void fence_note_signalled(StateWriter *writer, uint64_t handle);
void fence_reset(StateWriter *writer, uint64_t handle);

/* `submission` cannot start until the timeline reaches `value`. */
void timeline_add_wait(StateWriter *writer, uint64_t handle, AgentRecord *submission,
                       uint64_t value);
/* `submission` sets the timeline to `value` when it completes. */
void timeline_add_signal(StateWriter *writer, uint64_t handle, AgentRecord *submission,
                         uint64_t value);
/* It has reached `value`. On the queue that signals it last, this completes the submissions that
 * signal up to `value`. */
void timeline_note_value(uint64_t handle, uint64_t value);

/* The fences or timelines that a call is about to wait for. It starts as zeroes. */
typedef struct {
    AgentWait waits[AGENT_WAITS];
    bool is_incomplete;
} HostWait;

/* `value` is 0 for a fence. */
void host_wait_add(StateWriter *writer, HostWait *wait, uint64_t handle, uint64_t value);
/* Marks `call` as blocked. `flags` takes CALL_WAITS_FOR_ANY and CALL_HAS_TIMEOUT. */
void host_wait_begin(Call *call, StateWriter *writer, const HostWait *wait, uint32_t flags);
