/* Lists of what a call or a piece of work waits for, which can be of any length. */
#pragma once

#include "agent/state-writer.h"

/* `waits` has AGENT_WAITS slots, and starts as zeroes. Fails if `on` is NULL, or for lack of
 * room. */
bool waits_add(StateWriter *writer, AgentWait *waits, const AgentRecord *on, uint64_t value);
