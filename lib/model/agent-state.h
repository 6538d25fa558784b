/* Reads the agent's state. Its process can write anything there, so every index is checked. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "lib/abi/agent-state.h"

/* Terminates its strings and clears invalid records. `used_records` must be in range. */
void agent_state_sanitize(AgentState *agent_state);

/* NULL if it has finished, or never was. */
const AgentRecord *agent_get_record(const AgentState *agent_state, AgentRef ref);
/* The records of these kinds, oldest first. */
GPtrArray *agent_list_by_age(const AgentState *agent_state, RecordKind first, RecordKind last);
/* By the id that it has in its own pid namespace; may be NULL. */
const AgentThread *agent_find_thread(const AgentState *agent_state, pid_t tid);
const AgentCall *agent_get_newest_call(const AgentThread *thread);
/* The callback that a thread is in, as a site's frame; else 0. */
uint64_t agent_get_callback_frame(const AgentThread *thread);
/* From a time in the agent state until `now`, on the monotonic clock. */
double agent_get_age(uint64_t time_ns, double now);

// NOLINTBEGIN(bugprone-macro-parentheses): `record` is declared, not evaluated.
#define FOR_EACH_RECORD(record, agent_state)                                                       \
    for (const AgentRecord *record = (agent_state)->records;                                       \
         record < (agent_state)->records + (agent_state)->used_records; record++)
// NOLINTEND(bugprone-macro-parentheses)
