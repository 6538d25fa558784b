#include "lib/procfs/agent-reader.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/model/agent-state.h"

static constexpr double MAX_POLL_GAP_SECONDS = 1.2;

/* The agent removes these only at the program's next calls. */
static void drop_ended_work(AgentState *agent_state)
{
    for (AgentRecord *work = agent_state->records;
         work < agent_state->records + agent_state->used_records; work++) {
        if (!agent_record_is_work(work) || !agent_work_has_ended(agent_state, work))
            continue;
        AgentRecord *queue = (AgentRecord *)agent_get_record(agent_state, work->queue);
        if (agent_count_work(agent_state, work, queue))
            *queue = (AgentRecord){};
        *work = (AgentRecord){};
    }
}

/* A thread that keeps asking whether something has finished is as good as blocked on it. */
static void show_polls_as_calls(AgentState *agent_state)
{
    double now = monotonic_seconds();
    for (AgentThread *thread = agent_state->threads; thread < agent_state->threads + AGENT_THREADS;
         thread++) {
        const AgentPoll *poll = &thread->poll;
        double since_latest = agent_get_age(poll->latest_ns, now);
        double length = agent_get_age(poll->first.time_ns, now) - since_latest;
        if (!poll->handle || !agent_get_record(agent_state, poll->on) ||
            since_latest > MIN(length, MAX_POLL_GAP_SECONDS))
            continue;
        *(AgentCall *)agent_get_newest_call(thread) = poll->first;
        memcpy(thread->waits, (AgentWait[AGENT_WAITS]){{.on = poll->on}}, sizeof(thread->waits));
        thread->flags = CALL_IS_OPEN | CALL_BLOCKS | CALL_HAS_TIMEOUT | CALL_POLLS;
    }
}

static bool read_exactly(int fd, void *buffer, size_t size, uint64_t offset)
{
    return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

AgentState *agent_state_read(int fd, uint64_t offset)
{
    /* Only the records in use: reading the others would make the process pay for their pages. */
    const size_t head = offsetof(AgentState, records);
    g_autofree AgentState *agent_state = g_new0(AgentState, 1);
    if (!read_exactly(fd, agent_state, head, offset) || agent_state->magic != AGENT_STATE_MAGIC ||
        agent_state->used_records > AGENT_RECORDS || agent_state->device_count > AGENT_DEVICES ||
        !read_exactly(fd, agent_state->records, agent_state->used_records * sizeof(AgentRecord),
                      offset + head))
        return nullptr;
    agent_state_sanitize(agent_state);
    drop_ended_work(agent_state);
    show_polls_as_calls(agent_state);
    return g_steal_pointer(&agent_state);
}
