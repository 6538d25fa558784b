#include "lib/model/activity.h"

#include "lib/base/pids.h"
#include "lib/model/agent-state.h"

bool activity_is_in_wait(const Thread *thread)
{
    return thread_is_asleep(&thread->last) ||
           (thread->wait_key && thread_wait_key(&thread->last) == thread->wait_key);
}

bool activity_is_busy(const Thread *thread)
{
    return thread_busy_share(&thread->first, &thread->last, thread->process->seconds) >= 0.3;
}

double activity_cpu_share(const Thread *thread)
{
    double seconds = thread->process->seconds;
    double used = (double)(thread->last.cpu_ns - thread->first.cpu_ns) / 1e9;
    /* The kernel adds up a running thread's time only at each tick. */
    return seconds > 0 ? MIN(used / seconds, 1) : 0;
}

static uint32_t results(const Thread *thread, enum call_kind kind, enum call_result result)
{
    return thread_results(&thread->first, &thread->last, kind, result);
}

uint32_t activity_calls(const Thread *thread, enum call_kind kind)
{
    return thread_calls(&thread->first, &thread->last, kind);
}

uint32_t activity_ioctls(const Thread *thread)
{
    return thread->last.activity.ioctl.count - thread->first.activity.ioctl.count;
}

bool activity_has_effects(const Thread *thread)
{
    /* A poll that succeeds is not among them: a loop on a hung-up descriptor does just that. */
    return thread->moved_data || results(thread, CALL_READ, RESULT_POSITIVE) ||
           results(thread, CALL_WRITE, RESULT_POSITIVE) ||
           results(thread, CALL_CHILD_WAIT, RESULT_POSITIVE) ||
           results(thread, CALL_SIGNAL_WAIT, RESULT_POSITIVE) ||
           results(thread, CALL_SPAWN, RESULT_POSITIVE) ||
           results(thread, CALL_OTHER, RESULT_POSITIVE) || results(thread, CALL_OTHER, RESULT_ZERO);
}

bool activity_is_listening(const Thread *thread)
{
    static const enum call_kind polls[] = {CALL_EVENT_LOOP, CALL_POLL, CALL_SELECT};
    uint32_t empty = results(thread, CALL_READ, RESULT_AGAIN);
    uint32_t ready = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(polls); i++) {
        empty += results(thread, polls[i], RESULT_ZERO);
        ready += results(thread, polls[i], RESULT_POSITIVE);
    }
    return empty > 2 * ready;
}

bool activity_is_serving(const Thread *thread)
{
    return thread->was_in_event_loop || wait_get_descriptors(&thread->wait)->is_event_loop ||
           thread_event_loop_turns(&thread->first, &thread->last) > 0;
}

bool activity_is_server_unavailable(const Process *process)
{
    const Thread *thread = process_main_thread(process);
    return process->connections &&
           (process->is_frozen || thread_is_stopped(&thread->last) || !activity_is_serving(thread));
}

bool activity_awaits_server(const Thread *thread, pid_t server, bool has_unread_requests)
{
    const Wait *wait = &thread->wait;
    /* A toolkit's reader thread waits on the connection for life. */
    bool is_main = thread->tid == thread->process->pid;
    if (is_main && has_unread_requests && wait->kind == WAIT_POLL)
        return true;
    return pids_contain(wait->peers, server) &&
           (wait->is_demanding || (is_main && wait_get_descriptors(wait)->is_exclusive));
}

const char *activity_path(const Thread *thread)
{
    const struct thread_activity *last = &thread->last.activity;
    bool has_looked_up = last->path_calls != thread->first.activity.path_calls;
    return has_looked_up && *last->path && !thread->tried_many_paths && !thread->process->is_private
               ? last->path
               : nullptr;
}

const char *activity_polled_path(const Thread *thread)
{
    return thread->wait.kind == WAIT_SLEEP && !activity_has_effects(thread) ? activity_path(thread)
                                                                            : nullptr;
}

const AgentThread *activity_get_blocking_call(const Thread *thread)
{
    const AgentThread *entry = agent_find_thread(thread->process->agent_state, thread->inner_tid);
    return entry && entry->flags & CALL_BLOCKS ? entry : nullptr;
}

bool activity_is_polling_gpu(const Thread *thread)
{
    const AgentThread *entry = activity_get_blocking_call(thread);
    return entry && entry->flags & CALL_POLLS;
}
