/* Keeps the process's agent state: creates it, locks it, and allocates its records. */
#pragma once

#include <stddef.h>

#include "lib/abi/agent-state.h"

typedef struct StateWriter StateWriter;

/* Makes it on first use, and anew in a forked child. NULL if there is no memory for it. */
AgentState *writer_get_state(void);
/* Differs between a parent's agent state and its child's. */
int writer_generation(void);

/* The lock is never held across a call into a driver. May return NULL, like writer_get_state. */
StateWriter *writer_lock(void);
void writer_unlock(StateWriter **writer);
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `writer`.
#define WITH_WRITER(writer)                                                                        \
    __attribute__((cleanup(writer_unlock))) StateWriter *writer = writer_lock()
// NOLINTEND(bugprone-macro-parentheses)

/* Whether there is no room for more work. */
bool writer_is_flooded(const StateWriter *writer);

/* Each of these takes a NULL writer or record, and then finds and does nothing. */
AgentRecord *writer_add(StateWriter *writer, RecordKind kind);
/* With the records that hold more of its waits. */
void writer_remove(StateWriter *writer, AgentRecord *record);
/* The record that holds more of this list, if any. */
AgentRecord *writer_more_waits(StateWriter *writer, const AgentWait *waits);
AgentRecord *writer_get(StateWriter *writer, AgentRef ref);

/* From the API's handles to records. Whatever had the handle before loses it. */
void writer_bind(StateWriter *writer, AgentRecord *record, uint64_t handle);
void writer_unbind(StateWriter *writer, uint64_t handle);
AgentRecord *writer_find(StateWriter *writer, uint64_t handle);
/* Whether a record of this kind may exist. Needs no lock. */
bool writer_has(RecordKind kind);

/* The slot for this key, which may hold another. */
AgentHistory *writer_history(StateWriter *writer, uint64_t key);
/* Notes how long the work took, and removes it unless it is in a FIFO. */
void writer_end_work(StateWriter *writer, AgentRecord *work);
/* Counts work that has ended, and removes it. */
void writer_retire_work(StateWriter *writer, AgentRecord *work);
void writer_add_device(const char *api, const char *platform, const char *name);
void writer_add_build(const AgentBuild *build);
void writer_count_present(StateWriter *writer);

uint64_t coarse_now(void);
void copy_text(char *to, size_t size, const char *from);
