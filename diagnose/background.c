#include "diagnose/background.h"

#include <math.h>

#include "diagnose/history.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"

bool node_is_heavy(const Node *node)
{
    const Thread *thread = node->thread;
    /* On a crowded machine, a thread that never sleeps can get a small share. */
    bool never_slept = !thread->wait_key && !thread_is_asleep(&thread->last);
    return thread->last.state == 'D' || never_slept ||
           activity_cpu_share(thread) >= BACKGROUND_CPU_SHARE;
}

bool node_is_ticking(const Node *node)
{
    const Thread *thread = node->thread;
    return node->rearms || (isfinite(thread->wait.timeout) &&
                            (thread->wait.timeout <= SHORT_TIMEOUT_SECONDS
                                 ? thread_has_run(&thread->first, &thread->last)
                                 : history_get_endings(thread).timeout_count >= MIN_TICK_COUNT));
}

static bool has_changed_own_frames(const Thread *thread)
{
    const Frame *caller = stack_own_frame(&thread->stack);
    FOR_EACH_VALUE(Change, change, thread->process->memory.changes)
        if (change->stack_of == thread && caller && change->address >= caller->sp &&
            location_is_authored(caller->location))
            return true;
    return false;
}

bool node_shows_own_progress(const Node *node)
{
    const Thread *thread = node->thread;
    if (thread_has_run(&thread->first, &thread->last) &&
        (double)(thread->last.cpu_ns - thread->first.cpu_ns) / 1e9 >
            MAX_POLL_CPU_SECONDS * (double)(thread->last.timeslices - thread->first.timeslices))
        return true;
    if (node->condition != CONDITION_WORKING)
        return false;
    /* Other threads write to the heap too, but an interpreter keeps its variables nowhere else. */
    if (node->progress == PROGRESS_MEMORY)
        return node->thread->stack.runtime_frames || has_changed_own_frames(node->thread);
    return node->progress != PROGRESS_THREAD_CHURN;
}

bool node_is_housekeeping(const Node *node, GHashTable *known_wakers)
{
    const Thread *thread = node->thread;
    unsigned tick_count = history_get_endings(thread).timeout_count;
    return node->condition != CONDITION_WORKING && tick_count >= MIN_TICK_COUNT &&
           !thread->history.has_moved_data &&
           (double)thread->last.cpu_ns / 1e9 < MAX_TICK_CPU_SECONDS * tick_count &&
           !g_hash_table_contains(known_wakers, GINT_TO_POINTER(thread->tid));
}
