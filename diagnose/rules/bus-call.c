/* A main thread that is held up by a synchronous D-Bus call. */
#include <math.h>

#include "diagnose/bus-service.h"
#include "diagnose/graph.h"
#include "diagnose/holds.h"
#include "diagnose/rules/rules.h"
#include "diagnose/rules/verdicts.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"

static const Node *find_caller(const RuleInput *input)
{
    const Node *node = input->main_blocker;
    return node->condition != CONDITION_WORKING && thread_is_bus_caller(node->thread) ? node
                                                                                      : nullptr;
}

static double get_call_seconds(const RuleInput *input)
{
    return input->main_blocker->thread->blocked_seconds
               ?: snapshot_get_watched_seconds(input->graph->snapshot, input->process);
}

static bool has_near_deadline(const Process *process)
{
    return process->bus_call.timeout <= MAX_BUS_DEADLINE_SECONDS;
}

/* Whether it works, sleeps toward a deadline, or awaits something other than the next event. */
static bool may_advance(const Node *node)
{
    const Wait *wait = &node->thread->wait;
    switch (node->condition) {
    case CONDITION_EXITED:
    case CONDITION_PAUSED:
        return false;
    case CONDITION_WAITING:
    case CONDITION_WAKEABLE:
        if (isfinite(wait->timeout) || node->waits_for_gpu)
            return true;
        if (wait->kind == WAIT_POLL)
            return stack_is_in_bus_handler(&node->thread->stack) &&
                   !stack_is_in_bus_call(&node->thread->stack);
        return node->condition == CONDITION_WAKEABLE ? !node->awaits_only_signal
                                                     : node->peers && node->is_live;
    case CONDITION_WORKING:
    case CONDITION_LISTENING:
    case CONDITION_TIMED:
    case CONDITION_SPINNING:
    case CONDITION_STOPPED:
    case CONDITION_IN_KERNEL:
        break;
    }
    return true;
}

/* A thread that has slept since before the call is not working on it. */
static bool service_may_advance(const Graph *graph, const Process *service, const Node *caller)
{
    FOR_EACH(Thread, thread, service->threads)
        if (thread->blocked_seconds <= caller->thread->blocked_seconds + DELEGATION_SECONDS &&
            may_advance(graph_node(graph, thread)))
            return true;
    return false;
}

static Verdict *block_on_call(const RuleInput *input, Cause cause, const Node *culprit)
{
    Verdict *verdict = verdict_new(input->process, VERDICT_BLOCKED, cause);
    graph_follow_owners(input->graph, input->main_node, verdict->chain);
    nodes_add_once(verdict->culprits, culprit);
    verdict->witness = input->main_blocker;
    /* The daemon may have dated the hang from another thread's older wait. */
    if (get_call_seconds(input) < input->graph->snapshot->stuck_seconds)
        verdict->quiet_seconds = get_call_seconds(input);
    verdict->may_end_by_itself = isfinite(input->process->bus_call.timeout);
    /* A timeout ends the wait in good time, unless a window is frozen meanwhile. */
    if (has_near_deadline(input->process) && !process_has_windows(input->process))
        verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    return verdict;
}

static Verdict *blame_hung_service(const RuleInput *input, const Process *service)
{
    const Verdict *behind = rules_judge(input->diagnosis, service);
    if (!behind || behind->kind == VERDICT_NONE)
        return nullptr;
    bool is_hung = verdict_is_hang(behind->kind);
    Verdict *verdict = block_on_call(input, CAUSE_PEER,
                                     is_hung ? verdict_get_culprit(behind)
                                             : graph_get_main_node(input->graph, service));
    verdict->behind = behind;
    if (is_hung)
        verdict->filed_under = behind->filed_under;
    if (verdict_get_root(behind)->timeout_class == TIMEOUT_CLASS_LONG_WAIT)
        verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    return verdict;
}

static bool is_window_blocked_indefinitely(const RuleInput *input)
{
    bool is_dump = snapshot_is_dump(input->graph->snapshot);
    return process_has_windows(input->process) && !has_near_deadline(input->process) &&
           (!is_dump || get_call_seconds(input) >= MIN_QUIET_SECONDS);
}

static void mark_weak(const RuleInput *input, Verdict *verdict)
{
    verdict->timeout_class = TIMEOUT_CLASS_LONG_WAIT;
    verdict->quiet_seconds = get_call_seconds(input);
    verdict->may_end_by_itself = true;
}

/* The service's own verdict misses this if its library keeps a thread listening to the bus. */
static Verdict *blame_handler(const RuleInput *input, const Node *caller)
{
    const Graph *graph = input->graph;
    const Thread *handler = bus_service_find_handler(caller->bus_service);
    const Node *blocker =
        handler ? graph_follow_owners(graph, graph_node(graph, handler), nullptr) : nullptr;
    if (!blocker || blocker->thread->blocked_seconds < MIN_CRITICAL_WAIT_SECONDS ||
        may_advance(blocker) || service_may_advance(graph, caller->bus_service, caller))
        return nullptr;
    /* Its own call may be back to the caller, or to a service that shows a dialog. */
    bool is_calling = stack_is_in_bus_call(&blocker->thread->stack);
    if (is_calling && !is_window_blocked_indefinitely(input))
        return nullptr;
    Verdict *verdict = block_on_call(input, CAUSE_BUS_HANDLER, blocker);
    if (is_calling)
        mark_weak(input, verdict);
    graph_follow_owners(graph, graph_node(graph, handler), verdict->chain);
    return verdict;
}

static bool any_client_may_reply(const Graph *graph, const Node *caller)
{
    if (caller->bus_service)
        return service_may_advance(graph, caller->bus_service, caller) ||
               bus_service_find_handler(caller->bus_service);
    FOR_EACH_VALUE(BusClient, client, caller->thread->process->bus_call.clients) {
        const Process *process = snapshot_find(graph->snapshot, client->pid);
        if (!process || service_may_advance(graph, process, caller))
            return true;
    }
    return false;
}

/* The service may be showing a dialog, so only a window that is frozen for good counts. */
static Verdict *blame_missing_reply(const RuleInput *input, const Node *caller)
{
    const Graph *graph = input->graph;
    if (!is_window_blocked_indefinitely(input) || any_client_may_reply(graph, caller))
        return nullptr;
    Verdict *verdict = block_on_call(
        input, CAUSE_NO_BUS_REPLY,
        caller->bus_service ? graph_get_main_node(graph, caller->bus_service) : caller);
    mark_weak(input, verdict);
    return verdict;
}

Verdict *match_blocked_on_bus_service(const RuleInput *input)
{
    const Node *caller = find_caller(input);
    if (!caller || !caller->bus_service || get_call_seconds(input) < MIN_CRITICAL_WAIT_SECONDS)
        return nullptr;
    return blame_hung_service(input, caller->bus_service) ?: blame_handler(input, caller);
}

Verdict *match_no_bus_reply(const RuleInput *input)
{
    const Node *caller = find_caller(input);
    return caller ? blame_missing_reply(input, caller) : nullptr;
}

Verdict *match_awaits_bus_reply(const RuleInput *input)
{
    const Node *caller = find_caller(input);
    if (!caller)
        return nullptr;
    Verdict *verdict = verdict_new(input->process, VERDICT_NONE, CAUSE_AWAITS_BUS_REPLY);
    verdict->witness = caller;
    verdict->is_working = input->working_node != nullptr;
    return verdict;
}
