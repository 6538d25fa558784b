#include "capture/polling.h"

#include <signal.h>

#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/procfs/memory.h"
#include "lib/procfs/proc.h"

/* Those by which a child tells its parent to go on. */
static constexpr uint64_t CHILD_SIGNALS =
    1 << (SIGCHLD - 1) | 1 << (SIGUSR1 - 1) | 1 << (SIGUSR2 - 1);

static const Mapping *find_shared_mapping(const Thread *thread)
{
    FOR_EACH_VALUE(Sample, sample, thread->samples)
        for (unsigned i = 0; i < sample->registers.abi->register_count; i++) {
            const Mapping *mapping = maps_find(thread->process->maps, sample->registers.value[i]);
            if (mapping && mapping->shared && memory_is_plain(mapping) &&
                !memory_is_agent_state(mapping))
                return mapping;
        }
    return nullptr;
}

static bool has_live_child(const Process *process)
{
    g_autoptr(GArray) children = proc_children(process->pid);
    FOR_EACH_VALUE(pid_t, child, children)
        if (proc_live_thread(*child))
            return true;
    return false;
}

static bool makes_calls_other_than_yield(const Thread *thread)
{
    for (enum call_kind kind = 0; kind < CALL_KINDS; kind++)
        if (kind != CALL_YIELD && kind != CALL_FUTEX && activity_calls(thread, kind) > 0)
            return true;
    /* Calls that are not counted may be of any kind. */
    FOR_EACH_VALUE(Sample, sample, thread->samples)
        if (sample->in_call && !thread->process->counts_calls)
            return true;
    return false;
}

/* Nothing records who is to create a file or release its lock. */
static bool polls_file_system(const Thread *thread)
{
    return thread->last.activity.path_calls != thread->first.activity.path_calls ||
           activity_calls(thread, CALL_LOOKUP) > 0 || activity_calls(thread, CALL_FILE_LOCK) > 0;
}

void polling_find_peers(Holders *holders, Process *process)
{
    const Mapping *searched = nullptr;
    bool is_shared_with_peer = false;
    bool has_child = false;
    bool has_read_children = false;
    FOR_EACH(Thread, thread, process->threads) {
        if (!activity_is_busy(thread) || activity_has_effects(thread))
            continue;
        const Mapping *mapping = find_shared_mapping(thread);
        /* A search reads every process's memory map, so only the first mapping gets one. */
        if (mapping && !searched) {
            g_autoptr(GArray) sharers =
                holders_of_mapping(holders, searched = mapping, process->pid);
            is_shared_with_peer = sharers && sharers->len > 0;
        }
        has_child = has_read_children ? has_child : has_live_child(process);
        has_read_children = true;
        bool is_open_to_child = mapping || makes_calls_other_than_yield(thread) ||
                                process->awaited_signals & CHILD_SIGNALS;
        thread->polls_other_process = (mapping && is_shared_with_peer) ||
                                      polls_file_system(thread) || (has_child && is_open_to_child);
    }
}
