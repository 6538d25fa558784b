/* Follows a wait through the agent's state to the work or object that holds it up. */
#pragma once

#include "lib/model/wait-graph.h"

Stall stall_find(const Thread *thread);
/* What holds up the most hopeful of the commands that are to call the program back. */
Stall stall_of_callbacks(const AgentState *agent_state);

/* Adds `running_seconds` and `outrun_history`. */
Stall stall_measure(Stall stall, const AgentState *agent_state, double now);

/* Whether any OpenCL command can still finish, and so call the program back. */
bool stall_any_command_can_run(const AgentState *agent_state);
double stall_running_seconds(const Stall *stall, const AgentState *agent_state, double now);
/* The history of running work, if it has now taken far longer than ever before; else NULL. */
const AgentHistory *stall_outrun_history(const Stall *stall, const AgentState *agent_state,
                                         double now);
