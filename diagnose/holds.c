#include "diagnose/holds.h"

#include <math.h>

#include "diagnose/background.h"
#include "diagnose/history.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/base/pids.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

static bool only_times_out(const Node *node)
{
    const Thread *thread = node->thread;
    return activity_is_in_wait(thread) && isfinite(thread->wait.timeout) && !thread->has_moved &&
           !thread->wait.is_open_ended && !node_is_heavy(node) && !activity_ioctls(thread);
}

/* A wait that usually times out paces the thread's own work. */
static bool is_retrying(const Node *node, const WaitEndings *endings)
{
    const Thread *thread = node->thread;
    const Wait *wait = &thread->wait;
    if (wait_get_variant(wait) != VARIANT_FUTEX && (wait_get_variant(wait) != VARIANT_DESCRIPTORS ||
                                                    wait_get_descriptors(wait)->is_event_loop))
        return false;
    /* A futex's timeout is what is left of it. */
    double period =
        wait->timeout + (wait_get_variant(wait) == VARIANT_FUTEX ? thread->blocked_seconds : 0);
    bool has_timed_out = endings->timeout_age_seconds < endings->age_seconds;
    bool is_usually_woken = endings->count > endings->timeout_count ||
                            (endings->timeout_count > 0 && endings->count > 0 &&
                             endings->first_timeout_age_seconds < endings->age_seconds);
    bool expects_answer = wait->is_demanding || thread_get_wait_purpose(thread) > PURPOSE_ITEM;
    return (has_timed_out || period <= MAX_RETRY_SECONDS) && (is_usually_woken || expects_answer);
}

static bool polls_memory(const Node *node)
{
    const Thread *thread = node->thread;
    for (enum call_kind kind = 0; kind < CALL_KINDS; kind++)
        if (kind != CALL_SLEEP && kind != CALL_FUTEX && kind != CALL_YIELD && kind != CALL_CLOCK &&
            kind != thread->last.call.kind && activity_calls(thread, kind) > 0)
            return false;
    return thread->wait.kind == WAIT_SLEEP && node_is_ticking(node) &&
           thread->wait.timeout <= SHORT_TIMEOUT_SECONDS && !node_shows_own_progress(node);
}

/* A messaging library wakes its caller through an eventfd, as an event loop's threads wake it. */
static bool awaits_own_mailbox(const Thread *thread)
{
    const DescriptorWait *descriptors = wait_get_descriptors(&thread->wait);
    return descriptors->type == AWAITED_EVENTFD && !descriptors->is_event_loop &&
           !thread->wait.is_open_ended && !stack_find(&thread->stack, FUNCTION_EVENT_DISPATCH);
}

bool thread_awaits_terminal(const Thread *thread)
{
    const DescriptorWait *descriptors = wait_get_descriptors(&thread->wait);
    return thread->wait.kind != WAIT_WRITE &&
           (descriptors->type == AWAITED_TERMINAL ||
            (descriptors->path && g_str_has_prefix(descriptors->path, "/dev/tty")));
}

bool thread_awaits_data(const Thread *thread)
{
    const Wait *wait = &thread->wait;
    return isinf(wait->timeout) && thread_is_asleep(&thread->last) &&
           !thread_awaits_terminal(thread) && !wait->peers &&
           (wait->kind == WAIT_OTHER || wait_get_descriptors(wait)->is_for_data);
}

Hold node_get_hold(const Node *node)
{
    const Thread *thread = node->thread;
    if (node->condition == CONDITION_SPINNING)
        return (Hold){HOLD_SPINNING, .seconds = history_get_running_seconds(thread)};
    /* The server is sound, but nothing says that the event will come. */
    if (thread_awaits_one_event(thread) && !thread_has_run(&thread->first, &thread->last))
        return (Hold){HOLD_AWAITING, .seconds = thread->blocked_seconds};
    WaitEndings endings = history_get_endings(thread);
    double unanswered_seconds = endings.count > 0           ? endings.age_seconds
                                : endings.timeout_count > 0 ? endings.first_timeout_age_seconds
                                                            : thread->blocked_seconds;
    if (node->condition == CONDITION_WAITING || node->awaits_only_signal) {
        /* A timeout or a signal wakes it without ending its wait. */
        bool is_undisturbed =
            thread->wait.kind != WAIT_GIL && !thread_has_run(&thread->first, &thread->last);
        return node->rearms
                   ? (Hold){HOLD_RETRYING, .seconds = unanswered_seconds}
                   : (Hold){HOLD_BLOCKED, .seconds = is_undisturbed ? thread->blocked_seconds : 0};
    }
    if (node->condition == CONDITION_WAKEABLE && awaits_own_mailbox(thread) && endings.count > 0 &&
        (!node->rearms || is_retrying(node, &endings)))
        return node->rearms ? (Hold){HOLD_RETRYING, .seconds = unanswered_seconds}
                            : (Hold){HOLD_BLOCKED, .seconds = thread->blocked_seconds};
    if (node->condition == CONDITION_WAKEABLE && thread_awaits_data(thread))
        return (Hold){HOLD_AWAITING, .seconds = thread->blocked_seconds};
    if ((node->condition != CONDITION_TIMED && node->condition != CONDITION_WORKING) ||
        !only_times_out(node))
        return (Hold){};
    bool has_effects = activity_has_effects(thread);
    if (is_retrying(node, &endings) &&
        (!has_effects || thread_get_wait_purpose(thread) >= PURPOSE_JOIN))
        return (Hold){HOLD_RETRYING, unanswered_seconds, has_effects};
    const Waker *cycle = history_find_frame_cycle(thread);
    return polls_memory(node) ? (Hold){HOLD_POLLING, .seconds = MIN(unanswered_seconds,
                                                                    cycle ? cycle->age_seconds : 0)}
                              : (Hold){};
}

bool thread_is_in_dispatch(const Thread *thread)
{
    /* The loop itself waits in poll, and so does a nested one. */
    const Wait *wait = &thread->wait;
    bool may_be_loop =
        wait->kind == WAIT_POLL &&
        (!wait->descriptors.is_for_data || pids_contain(wait->peers, thread->process->display_pid));
    return !may_be_loop &&
           (thread->is_in_runtime_dispatch || stack_find(&thread->stack, FUNCTION_EVENT_DISPATCH));
}

static bool is_display_read_by_other(const Graph *graph, const Thread *critical)
{
    const Process *process = critical->process;
    FOR_EACH(Thread, thread, process->threads)
        if (thread != critical && !graph_node(graph, thread)->is_helper &&
            (pids_contain(thread->wait.peers, process->display_pid) ||
             (activity_is_listening(thread) && activity_calls(thread, CALL_SLEEP) > 0)))
            return true;
    return false;
}

bool process_has_windows(const Process *process)
{
    return process->display_pid || maps_have_library(process->maps, LIBRARY_WINDOWS);
}

bool node_blocks_window(const Graph *graph, const Node *node)
{
    const Thread *thread = node->thread;
    const Process *process = thread->process;
    if (thread != process_main_thread(process))
        return false;
    if (thread_is_in_dispatch(thread))
        return process_has_windows(process);
    const Waker *cycle = history_find_frame_cycle(thread);
    /* A frame loop that ended long before this wait was a splash screen's. */
    return process->display_pid && cycle && cycle->age_seconds >= MIN_CRITICAL_WAIT_SECONDS &&
           cycle->age_seconds <= node_get_hold(node).seconds + LEAD_SECONDS &&
           !is_display_read_by_other(graph, thread);
}
