/* Display servers, which must keep returning to their event loop. */
#include "diagnose/graph.h"
#include "diagnose/history.h"
#include "diagnose/holds.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

/* Only the server that was asked about answers for a grab. */
static const Process *find_grab_holder(const RuleInput *input)
{
    const Connection *connection =
        input->is_first_process ? process_grab_holder(input->process) : nullptr;
    return connection ? snapshot_find(input->graph->snapshot, connection->pid) : nullptr;
}

Verdict *match_grab_cycle(const RuleInput *input)
{
    const Process *holder = find_grab_holder(input);
    g_autoptr(Verdict) cycle = holder ? find_cycle(input->graph, holder) : nullptr;
    return cycle && cycle->grabbed ? g_steal_pointer(&cycle) : nullptr;
}

Verdict *match_server_grabbed(const RuleInput *input)
{
    const Process *server = input->process;
    const Process *holder = find_grab_holder(input);
    if (!holder)
        return nullptr;
    const Thread *server_thread = input->main_node->thread;
    bool server_is_idle = !thread_has_run(&server_thread->first, &server_thread->last);
    bool is_working = graph_get_main_node(input->graph, holder)->condition == CONDITION_WORKING;
    if (is_working ? !server_is_idle : !sits_on_grab(input->graph, holder, server))
        return nullptr;
    return blame_grab(input->graph, server, holder, server);
}

/* `verdict` may be NULL. */
static Verdict *set_server_timeout(Verdict *verdict)
{
    if (verdict)
        verdict->timeout_class = TIMEOUT_CLASS_DISPLAY_SERVER;
    return verdict;
}

/* A software driver that is still computing a frame may only be short of CPU time. */
static Verdict *allow_for_software_rendering(const RuleInput *input, Verdict *verdict)
{
    if (runtime_is_computing(input->graph, input->process))
        verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    return verdict;
}

static Verdict *blame_server(const RuleInput *input, VerdictKind kind, Cause cause)
{
    return set_server_timeout(
        verdict_new_with_culprit(input->graph, input->main_blocker, kind, cause));
}

Verdict *match_server_blocked(const RuleInput *input)
{
    return set_server_timeout(follow_wait_to_peer(input, input->main_node));
}

Verdict *match_server_gpu_wait(const RuleInput *input)
{
    const Node *node = input->main_blocker;
    if (!node->waits_for_gpu)
        return nullptr;
    return allow_for_software_rendering(input, set_server_timeout(blame_gpu(input->graph, node)));
}

Verdict *match_server_kernel_wait(const RuleInput *input)
{
    return input->main_blocker->condition == CONDITION_IN_KERNEL
               ? blame_server(input, VERDICT_KERNEL_WAIT, CAUSE_KERNEL)
               : nullptr;
}

Verdict *match_server_spin(const RuleInput *input)
{
    if (input->main_blocker->condition != CONDITION_SPINNING)
        return nullptr;
    Verdict *verdict = blame_server(input, VERDICT_SPIN, CAUSE_SPIN);
    verdict->is_proven = input->main_blocker->loop.kind == LOOP_REPEATS;
    return verdict;
}

Verdict *match_server_not_serving(const RuleInput *input)
{
    const Graph *graph = input->graph;
    const Process *process = input->process;
    const Node *node = input->main_blocker;
    bool is_busy = activity_is_busy(node->thread) && !thread_is_asleep(&node->thread->last);
    /* A server accepts its clients in its main thread's loop, so it has been there. */
    bool has_served = process->has_served || process->traits->display == DISPLAY_X ||
                      process->connections->len > 0;
    /* Without counts of calls, a visit to the loop can go unseen; but rendering changes registers.
     */
    bool is_observed = process->counts_calls || node->progress == PROGRESS_MEMORY;
    bool is_known = is_observed && has_served &&
                    snapshot_get_watched_seconds(graph->snapshot, process) >= LONG_REQUEST_SECONDS;
    bool is_steady = !node->thread->has_moved && !is_busy &&
                     thread_is_asleep(&node->thread->last) && !graph_find_working(graph, process);
    if (!is_known && !is_steady &&
        (is_busy || node->thread->has_moved || node->thread->process->counts_calls))
        return nullptr;
    VerdictKind kind = is_busy ? VERDICT_SPIN : node->peers ? VERDICT_BLOCKED : VERDICT_DEADLOCK;
    if (!is_busy &&
        (node->thread->last.call.kind == CALL_IOCTL || runtime_is_computing(graph, process)))
        kind = VERDICT_GPU_WAIT;
    return allow_for_software_rendering(input, blame_server(input, kind, CAUSE_NOT_SERVING));
}

/* A thread may rest in a wait for a client's GPU work, but not in the middle of its frame cycle. */
static bool awaits_gpu_in_frame(const Node *node)
{
    const Thread *thread = node->thread;
    WaitEndings endings = history_get_endings(thread);
    /* A short capture can fall between two timeouts of a runtime's retry loop. */
    bool retries_in_runtime = node->condition == CONDITION_TIMED && !node->is_helper &&
                              thread_runtime_entry(thread) &&
                              endings.timeout_count >= MIN_TICK_COUNT;
    const Waker *cycle =
        node->waits_for_gpu || retries_in_runtime ? history_find_frame_cycle(thread) : nullptr;
    double held_seconds = MAX(node_get_hold(node).seconds, endings.first_timeout_age_seconds);
    return cycle && cycle->age_seconds >= MIN_CRITICAL_WAIT_SECONDS &&
           cycle->age_seconds <= held_seconds + LEAD_SECONDS;
}

Verdict *match_renderer_gpu_wait(const RuleInput *input)
{
    const Node *renderer = nullptr;
    FOR_EACH(Thread, thread, input->process->threads) {
        const Node *node = graph_node(input->graph, thread);
        if (node != input->main_node && awaits_gpu_in_frame(node))
            renderer = renderer ?: node;
    }
    /* Its clients still get their replies, so they are not blocked on it. */
    if (!renderer || !input->is_first_process || runtime_is_computing(input->graph, input->process))
        return nullptr;
    Verdict *verdict = blame_gpu(input->graph, renderer);
    /* No frame takes as long as a compute job may. */
    verdict->timeout_class = TIMEOUT_CLASS_STALL;
    return verdict;
}
