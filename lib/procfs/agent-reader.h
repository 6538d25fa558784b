/* Copies the agent's state out of a process. */
#pragma once

#include <sys/types.h>

#include "lib/abi/agent-state.h"

/* Copies it from a file or a process's memory, and ends its strings. NULL if it is not an agent
 * state of this version. */
AgentState *agent_state_read(int fd, uint64_t offset);
