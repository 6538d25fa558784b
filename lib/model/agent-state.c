#include "lib/model/agent-state.h"

#include <math.h>

#define END_TEXT(text) ((text)[sizeof(text) - 1] = '\0')

void agent_state_sanitize(AgentState *agent_state)
{
    for (size_t i = 0; i < AGENT_DEVICES; i++) {
        END_TEXT(agent_state->devices[i].api);
        END_TEXT(agent_state->devices[i].platform);
        END_TEXT(agent_state->devices[i].name);
    }
    for (size_t i = 0; i < AGENT_ERRORS; i++) {
        END_TEXT(agent_state->errors[i].call.name.text);
        END_TEXT(agent_state->errors[i].name);
    }
    for (size_t i = 0; i < AGENT_BUILDS; i++) {
        END_TEXT(agent_state->builds[i].call.name.text);
        END_TEXT(agent_state->builds[i].log);
    }
    for (size_t i = 0; i < AGENT_THREADS; i++) {
        END_TEXT(agent_state->threads[i].poll.first.name.text);
        for (size_t j = 0; j < AGENT_RECENT_CALLS; j++)
            END_TEXT(agent_state->threads[i].calls[j].name.text);
    }
    for (size_t i = 0; i < agent_state->used_records; i++) {
        AgentRecord *record = &agent_state->records[i];
        END_TEXT(record->call.text);
        END_TEXT(record->name);
        if (record->kind >= RECORD_KINDS || record->kind == RECORD_FREE || !record->self ||
            record->self % AGENT_RECORDS != i)
            *record = (AgentRecord){};
    }
}

const AgentRecord *agent_get_record(const AgentState *agent_state, AgentRef ref)
{
    const AgentRecord *record = &agent_state->records[ref % AGENT_RECORDS];
    return ref && record->self == ref ? record : nullptr;
}

static int compare_records(const void *a, const void *b)
{
    AgentRef first = (*(AgentRecord *const *)a)->self;
    AgentRef second = (*(AgentRecord *const *)b)->self;
    return (first > second) - (first < second);
}

GPtrArray *agent_list_by_age(const AgentState *agent_state, RecordKind first, RecordKind last)
{
    GPtrArray *records = g_ptr_array_new();
    FOR_EACH_RECORD(record, agent_state)
        if (record->kind >= first && record->kind <= last)
            g_ptr_array_add(records, (AgentRecord *)record);
    g_ptr_array_sort(records, compare_records);
    return records;
}

const AgentThread *agent_find_thread(const AgentState *agent_state, pid_t tid)
{
    for (size_t i = 0; agent_state && i < AGENT_THREADS && agent_state->threads[i].tid; i++)
        if (agent_state->threads[i].tid == tid)
            return &agent_state->threads[i];
    return nullptr;
}

const AgentCall *agent_get_newest_call(const AgentThread *thread)
{
    return &thread->calls[(thread->call_count - 1) % AGENT_RECENT_CALLS];
}

/* A frame is a return address, which is looked up one byte earlier. */
uint64_t agent_get_callback_frame(const AgentThread *thread)
{
    return thread->callback ? thread->callback + 1 : 0;
}

double agent_get_age(uint64_t time_ns, double now)
{
    return MAX(now - (double)time_ns / 1e9, 0);
}
