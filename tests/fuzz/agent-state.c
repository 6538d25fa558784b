/* The agent's state, in which a process can write anything. */
#include <sys/mman.h>

#include "diagnose/stalls.h"
#include "lib/base/error.h"
#include "lib/procfs/agent-reader.h"
#include "report/agent-json.h"
#include "report/text/api-text.h"
#include "tests/fuzz/fuzz.h"

/* An agent state is far larger than an input, which therefore fills the start of each of its parts.
 */
static void spread(int fd, const uint8_t *data, size_t size)
{
    static const struct {
        size_t offset, size;
    } parts[] = {
        {offsetof(AgentState, used_records), offsetof(AgentState, devices) - sizeof(uint64_t)},
        {offsetof(AgentState, threads), sizeof(AgentThread)},
        {offsetof(AgentState, records), 6 * sizeof(AgentRecord)},
        {offsetof(AgentState, marks), 2 * sizeof(FifoMark)},
        {offsetof(AgentState, histories), 2 * sizeof(AgentHistory)},
        {offsetof(AgentState, errors), sizeof(AgentError)},
        {offsetof(AgentState, devices), sizeof(AgentDevice)},
        {offsetof(AgentState, builds), sizeof(AgentBuild)},
    };
    g_assert_cmpint(ftruncate(fd, sizeof(AgentState)), ==, 0);
    g_assert_cmpint(write(fd, &(uint64_t){AGENT_STATE_MAGIC}, sizeof(uint64_t)), >, 0);
    for (size_t i = 0, used = 0; i < G_N_ELEMENTS(parts) && used < size; used += parts[i++].size)
        g_assert_cmpint(
            pwrite(fd, data + used, MIN(parts[i].size, size - used), (off_t)parts[i].offset), >, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int fd = memfd_create("agent-state", MFD_CLOEXEC);
    spread(fd, data, size);
    g_autofree AgentState *agent_state = agent_state_read(fd, 0);
    if (!agent_state)
        return 0;
    g_autoptr(json_t) json = agent_state_json(agent_state, &(AgentStateView){.now = 1});
    GString *text = g_string_new(nullptr);
    api_text(text, json, 1);
    assert_harmless(text);
    const Thread thread = {.process = &(Process){.agent_state = agent_state},
                           .inner_tid = agent_state->threads[0].tid};
    Stall stall = stall_find(&thread);
    g_assert_true(!stall_is_hopeless(&stall) || stall.object);
    (void)stall_outrun_history(&stall, agent_state, 1);
    (void)stall_any_command_can_run(agent_state);
    return 0;
}
