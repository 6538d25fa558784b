#include "diagnose/callbacks.h"

#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/agent-state.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"

/* Drivers use libraries too, but not to sleep for long or to take the program's locks. */
static bool waits_like_the_program(const Thread *helper)
{
    const Wait *wait = &helper->wait;
    const Thread *owner =
        wait->owner > 0 ? process_find_inner(helper->process, wait->owner) : nullptr;
    return owner ? !thread_is_runtime_helper(owner)
                 : wait->kind == WAIT_SLEEP && wait->timeout > SHORT_TIMEOUT_SECONDS;
}

static bool is_the_programs(const Thread *helper, const Frame *frame)
{
    const Process *process = helper->process;
    const CodeLocation *location = frame->location;
    /* A runtime can be bound to the program's copy of a template, and a guess can be stale. */
    if (!location->module || frame->is_guessed || location_is_plumbing(location) ||
        !location_is_authored(location))
        return false;
    return g_strcmp0(location->module, process->exe) == 0 ||
           location->module == process->runtime.module || waits_like_the_program(helper);
}

const CodeLocation *callbacks_find(const Thread *helper)
{
    const Process *process = helper->process;
    const AgentThread *entry = agent_find_thread(process->agent_state, helper->inner_tid);
    if (entry && entry->callback && process->sites)
        return g_hash_table_lookup(process->sites,
                                   GSIZE_TO_POINTER(agent_get_callback_frame(entry)));
    const CodeLocation *outermost = nullptr;
    FOR_EACH_VALUE(Frame, frame, helper->stack.frames)
        if (is_the_programs(helper, frame))
            outermost = frame->location;
    return outermost;
}
