/* What the agent recorded, as the report's "api". */
#pragma once

#include <sys/types.h>

#include "report/frames-json.h"

/* What only someone who has captured the process can add. The functions may be NULL. */
typedef struct {
    double now;
    json_t *(*site_json)(const void *data, const AgentSite *site);
    pid_t (*outer_tid)(const void *data, pid_t tid);
    const void *data;
} AgentStateView;

enum {
    AGENT_MAX_LISTED = 200
};

/* The report's "api". */
json_t *agent_state_json(const AgentState *agent_state, const AgentStateView *view);

/* "kernel blur_rows on queue 1", "user event 2". */
char *agent_describe_record(const AgentState *agent_state, const AgentRecord *record);
