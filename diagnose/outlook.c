#include "diagnose/outlook.h"

#include <math.h>

#include "diagnose/background.h"
#include "diagnose/history.h"
#include "diagnose/holds.h"
#include "diagnose/search.h"
#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"

/* The urgency says nothing of what other processes are for. */
static Urgency get_urgency(const ThreadSearch *search, const Node *node)
{
    return node->thread->process == search->critical->thread->process ? search->urgency
                                                                      : URGENCY_NONE;
}

static void ignore_node(ThreadSearch *search, const Node *node)
{
    g_ptr_array_add(search->outlook.background, (Node *)node);
}

/* The address of the innermost native function that is the program's own; NULL if not known. */
static void *get_own_function(const Thread *thread)
{
    const CodeLocation *own = stack_authored_location(&thread->stack, nullptr);
    return own && own->function_offset && !thread->stack.runtime_frames
               ? GSIZE_TO_POINTER(own->address - own->offset + own->function_offset)
               : nullptr;
}

static GHashTable *list_resting_functions(const Snapshot *snapshot)
{
    GHashTable *functions = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Process, process, snapshot->processes)
        FOR_EACH(Thread, thread, process->threads)
            if (thread_is_asleep(&thread->last) && !thread_waits_for_lock(thread))
                g_hash_table_add(functions, get_own_function(thread));
    g_hash_table_remove(functions, nullptr);
    return functions;
}

/* A pool's workers may queue for the lock of one that waits for the next task. */
static bool queues_behind_idle_worker(const ThreadSearch *search, const Node *node)
{
    return g_hash_table_contains(search->resting_functions, get_own_function(node->thread));
}

/* Whether a thread in this wait is held up in the middle of something. A producer rests at a full
 * queue, and a team at its barrier, unless the critical thread needs them to finish. */
static bool is_blocked(const ThreadSearch *search, const Node *node)
{
    const Thread *thread = node->thread;
    const Thread *critical = search->critical->thread;
    bool is_needed = search->urgency == URGENCY_EVENT_LOOP || critical->wait.is_demanding ||
                     thread_get_wait_purpose(critical) > PURPOSE_ITEM;
    switch (thread_get_wait_purpose(thread)) {
    case PURPOSE_LOCK:
        return thread->wait.owner || !queues_behind_idle_worker(search, node);
    case PURPOSE_RESULT:
        /* A thread that has done nothing else may be parked on a future until shutdown. */
        return (search->visits[thread->index].link > LINK_NONE && node != search->critical) ||
               history_has_other_waits(thread);
    case PURPOSE_DRAIN:
        return true;
    case PURPOSE_SPACE:
    case PURPOSE_BARRIER:
        return is_needed;
    case PURPOSE_UNKNOWN:
    case PURPOSE_ITEM:
    case PURPOSE_REMAINDER:
    case PURPOSE_JOIN:
        break;
    }
    return search->urgency == URGENCY_EVENT_LOOP &&
           (thread->wait.is_demanding || thread_is_in_dispatch(thread));
}

/* Whether it is known which threads could end its wait. */
static bool has_known_wakers(const Node *node)
{
    const Thread *thread = node->thread;
    return node->owner || thread->wait.peers || history_get_endings(thread).count > 0 ||
           thread_get_wait_purpose(thread) >= PURPOSE_RESULT;
}

/* It may hold the lock while a child works, or collect the results of a pool's processes. */
static bool awaits_child(const ThreadSearch *search, const Thread *thread)
{
    FOR_EACH_VALUE(pid_t, pid, thread->wait.peers) {
        const Process *peer = snapshot_find(search->graph->snapshot, *pid);
        if (search->urgency != URGENCY_SPECIFIC &&
            (thread->wait.is_demanding || (peer && peer->stat.parent == thread->process->pid)) &&
            wait_get_descriptors(&thread->wait)->is_on_streams &&
            *pid != thread->process->display_pid)
            return true;
    }
    return false;
}

static void judge_waiting(ThreadSearch *search, const Node *node, Link link)
{
    const Thread *thread = node->thread;
    bool is_resting = !is_blocked(search, node);
    /* Nothing suggests that an idle thread elsewhere in the process has a part in this. */
    if (link == LINK_NONE && get_urgency(search, node) > URGENCY_NONE && is_resting &&
        thread_get_wait_purpose(thread) != PURPOSE_JOIN && !awaits_child(search, thread))
        return;
    if ((node->waits_for_gpu || node->stall.kind == STALL_RUNNING) &&
        !(node == search->critical && node->waits_for_gpu))
        search_raise_outlook(search, OUTLOOK_ADVANCING);
    Hold hold = node_get_hold(node);
    if (hold.kind == HOLD_RETRYING && node != search->critical)
        ignore_node(search, node);
    else
        search->outlook.quiet_seconds =
            MIN(search->outlook.quiet_seconds, hold.seconds ?: thread->blocked_seconds);
    search->outlook.is_open =
        search->outlook.is_open || (link > LINK_NONE && !has_known_wakers(node));
    bool is_peer_itself =
        thread->process != search->critical->thread->process && thread->tid == thread->process->pid;
    if (node != search->critical && !node->owner &&
        (!is_resting || link > LINK_NONE || is_peer_itself))
        search_note_obstacle(search, node, is_resting ? OBSTACLE_IDLE : OBSTACLE_BLOCKED);
    search_expand_node(search, node);
}

/* In another process, it listens on a side thread or polls for orders. */
static bool idles_in_peer(const ThreadSearch *search, const Node *node, bool is_listener)
{
    const Thread *thread = node->thread;
    return thread->process != search->critical->thread->process &&
           ((is_listener && thread->tid != thread->process->pid) ||
            (thread->wait.peers && thread->wait.timeout <= MAX_RETRY_SECONDS));
}

static bool runs_program_code(const Thread *thread)
{
    const CodeLocation *location = stack_authored_location(&thread->stack, nullptr);
    return location && location_is_authored(location);
}

/* A library's I/O thread only passes data on. A peer with a window may be a dialog. */
static bool awaits_without_end(const ThreadSearch *search, const Node *node)
{
    const Thread *thread = node->thread;
    bool may_act_by_itself = thread->process == search->critical->thread->process
                                 ? runs_program_code(thread)
                                 : maps_have_library(thread->process->maps, LIBRARY_DISPLAY_CLIENT);
    return thread_awaits_data(thread) ||
           (isinf(thread->wait.timeout) && thread->wait.kind == WAIT_POLL &&
            !thread_awaits_terminal(thread) && !may_act_by_itself);
}

/* It waits for input, or for a deadline that is no tick. */
static void judge_awaiting(ThreadSearch *search, const Node *node, Link link)
{
    const Wait *wait = &node->thread->wait;
    const DescriptorWait *descriptors = wait_get_descriptors(wait);
    Urgency urgency = get_urgency(search, node);
    bool is_listener = descriptors->is_event_loop || descriptors->is_accepting;
    bool is_in_event_loop = wait->kind == WAIT_POLL || is_listener;
    bool awaits_reply = !is_listener &&
                        (wait->kind == WAIT_READ || descriptors->is_on_connections) &&
                        !stack_find(&node->thread->stack, FUNCTION_EVENT_READER);
    /* A sleep is a step of some work. Any other timeout is usually that of an idle pool. */
    bool is_mid_task = wait->kind == WAIT_SLEEP || (urgency == URGENCY_DEMAND && awaits_reply);
    bool is_ignored = (link == LINK_NONE && urgency > URGENCY_NONE && !is_mid_task) ||
                      (link <= LINK_JOINED && urgency == URGENCY_EVENT_LOOP && is_in_event_loop &&
                       isinf(wait->timeout) && !descriptors->is_on_connections);
    if (!is_ignored && isinf(wait->timeout))
        search->outlook.quiet_seconds =
            MIN(search->outlook.quiet_seconds, node->thread->blocked_seconds);
    /* The program's own event loop may be a client's, in the middle of a request. */
    if (is_ignored && urgency == URGENCY_DEMAND && wait->kind == WAIT_POLL &&
        !descriptors->is_accepting && runs_program_code(node->thread) &&
        node->thread->tid != node->thread->process->pid)
        search_raise_outlook(search, OUTLOOK_HOUSEKEEPING);
    search->outlook.has_listener |= is_ignored && isinf(wait->timeout);
    if (!is_ignored && link <= LINK_DELEGATE && idles_in_peer(search, node, is_listener))
        search_raise_outlook(search, OUTLOOK_PEERS_IDLE);
    else if (!is_ignored)
        search_raise_outlook(search, awaits_without_end(search, node) ? OUTLOOK_AWAITING
                                                                      : OUTLOOK_ADVANCING);
    if (link > LINK_NONE)
        search_note_obstacle(search, node, OBSTACLE_IDLE);
}

static OutlookKind judge_unconnected(const ThreadSearch *search, const Node *node)
{
    const Thread *thread = node->thread;
    /* A worker's wait is not for the frames that the main thread keeps drawing. */
    if (thread == process_main_thread(search->critical->thread->process) &&
        process_has_windows(thread->process))
        return OUTLOOK_STUCK;
    /* Work that began with the wait may be what it is for. */
    if (node->condition == CONDITION_WORKING &&
        history_has_started_stepping(thread, search->held_seconds + WORK_LEAD_SECONDS))
        return OUTLOOK_ADVANCING;
    switch (get_urgency(search, node)) {
    case URGENCY_NONE:
        if (node_is_housekeeping(node, search->known_wakers))
            return OUTLOOK_HOUSEKEEPING;
        return thread->wait.peers && !activity_has_effects(thread) ? OUTLOOK_PEERS_IDLE
                                                                   : OUTLOOK_ADVANCING;
    case URGENCY_DEMAND:
        if (!activity_has_effects(thread))
            return thread->wait.kind == WAIT_SLEEP && node_shows_own_progress(node)
                       ? OUTLOOK_HOUSEKEEPING
                       : OUTLOOK_STUCK;
        return history_get_steady_seconds(thread, false) > search->held_seconds
                   ? OUTLOOK_HOUSEKEEPING
                   : OUTLOOK_ADVANCING;
    case URGENCY_SPECIFIC:
    case URGENCY_EVENT_LOOP:
        break;
    }
    return OUTLOOK_STUCK;
}

/* It moves, and uses little CPU time. */
static void judge_light(ThreadSearch *search, const Node *node, Link link)
{
    const Thread *thread = node->thread;
    Urgency urgency = get_urgency(search, node);
    bool is_polling = node_is_ticking(node) && !node_shows_own_progress(node);
    /* A monitor waits for its stop event with a timeout, where a worker would sleep. */
    bool is_monitor = link == LINK_DELEGATE && is_polling && thread->wait.kind != WAIT_SLEEP;
    if (link == LINK_NONE || is_monitor) {
        search_raise_outlook(search, judge_unconnected(search, node));
        ignore_node(search, node);
        return;
    }
    /* A producer that polls its source is awaiting input, and so is a worker that is joined for
     * life. */
    bool holds_up = link == LINK_OWNER ? urgency > URGENCY_NONE && !activity_is_listening(thread)
                                       : link == LINK_JOINED && urgency == URGENCY_EVENT_LOOP;
    if (!is_polling || !holds_up || thread->wait.timeout > SHORT_TIMEOUT_SECONDS) {
        search_raise_outlook(search, OUTLOOK_ADVANCING);
        return;
    }
    search->outlook.is_open = true;
    search_note_obstacle(search, node, OBSTACLE_IDLE);
    search_expand_node(search, node);
}

static void judge_spinning(ThreadSearch *search, const Node *node, Link link)
{
    /* A helper may spin for life, and a loop that reads a clock may be waiting for it. */
    if (node->waits_for_gpu || node->loop.reads_clock || thread_is_in_thread_pool(node->thread) ||
        (link == LINK_NONE && search->urgency == URGENCY_NONE &&
         node->thread->process == search->critical->thread->process))
        search_raise_outlook(search, OUTLOOK_ADVANCING);
    /* It may have computed until just now. */
    search->outlook.quiet_seconds = 0;
    search_note_obstacle(search, node, OBSTACLE_SPIN);
    search_expand_node(search, node);
}

/* A signal is for the process as a whole, so only its main thread would rest in a wait for one. */
static bool may_await_signal(const ThreadSearch *search, const Node *node)
{
    const Process *process = node->thread->process;
    return node->awaits_only_signal &&
           (process->has_timer ||
            (get_urgency(search, node) == URGENCY_NONE && node->thread->tid == process->pid));
}

/* A pool's worker waits for its next task with a timeout, after which it only exits. */
static bool idles_until_expiry(const Node *node)
{
    WaitEndings endings = history_get_endings(node->thread);
    return node->condition == CONDITION_TIMED && node->thread->wait.kind == WAIT_CONDITION &&
           endings.count > 1 && endings.timeout_count == 0;
}

static void judge_node(ThreadSearch *search, const Node *node, Link link)
{
    /* A GPU runtime's threads wake the program only for work that it waits for. */
    bool is_awaited = search->critical->waits_for_gpu || get_urgency(search, node) == URGENCY_NONE;
    if (node->is_helper && link < LINK_WAKER &&
        !(is_awaited && node->condition == CONDITION_WORKING))
        return;
    HoldKind hold = node == search->critical || !node_get_hold(node).has_effects
                        ? node_get_hold(node).kind
                        : HOLD_NONE;
    switch (node->condition) {
    case CONDITION_EXITED:
    case CONDITION_PAUSED:
        break;
    case CONDITION_STOPPED:
        search->outlook.quiet_seconds = 0;
        search_note_obstacle(search, node, OBSTACLE_STOPPED);
        break;
    case CONDITION_IN_KERNEL:
        search_raise_outlook(search, OUTLOOK_ADVANCING);
        break;
    case CONDITION_SPINNING:
        judge_spinning(search, node, link);
        break;
    case CONDITION_WAITING:
        judge_waiting(search, node, link);
        break;
    case CONDITION_WAKEABLE:
        if (hold != HOLD_NONE && hold != HOLD_AWAITING && !may_await_signal(search, node))
            judge_waiting(search, node, link);
        else
            judge_awaiting(search, node, link);
        break;
    case CONDITION_LISTENING:
        judge_awaiting(search, node, link);
        break;
    case CONDITION_TIMED:
    case CONDITION_WORKING:
        if (hold == HOLD_RETRYING || (node != search->critical && idles_until_expiry(node)))
            judge_waiting(search, node, link);
        else if (node->condition == CONDITION_TIMED && !node_is_ticking(node))
            judge_awaiting(search, node, link);
        else if (node->condition == CONDITION_WORKING && node_is_heavy(node))
            search_raise_outlook(search, OUTLOOK_ADVANCING);
        else
            judge_light(search, node, link);
        break;
    }
}

/* A loop names nothing that it waits for, so any thread of its process could end it. */
static void start_search(ThreadSearch *search)
{
    const Node *critical = search->critical;
    Hold hold = node_get_hold(critical);
    if (hold.kind == HOLD_AWAITING) {
        search->outlook.kind = OUTLOOK_AWAITING;
        search->outlook.quiet_seconds = hold.seconds;
        return;
    }
    if (hold.kind != HOLD_SPINNING && hold.kind != HOLD_POLLING) {
        search_follow_link(search, critical, critical, LINK_OWNER);
        return;
    }
    search->visits[critical->thread->index] = (ThreadVisit){LINK_OWNER, .from = critical};
    search->outlook.quiet_seconds = hold.kind == HOLD_POLLING ? hold.seconds : 0;
    search->outlook.is_open = true;
    search_expand_node(search, critical);
}

/* With nothing else to name, a thread that stopped along with the critical one is the likeliest
 * other party. That is too little to base a verdict on. */
static const Node *find_coincident_waiter(const ThreadSearch *search)
{
    const Node *closest = nullptr;
    double least_distance = LEAD_SECONDS;
    FOR_EACH(Thread, thread, search->critical->thread->process->threads) {
        const Node *node = graph_node(search->graph, thread);
        double distance = fabs(thread->blocked_seconds - search->held_seconds);
        if (node != search->critical && !node->is_helper && thread->wait.kind != WAIT_POLL &&
            node_get_hold(node).kind == HOLD_BLOCKED && !thread_is_in_thread_pool(thread) &&
            runs_program_code(thread) && distance < least_distance) {
            closest = node;
            least_distance = distance;
        }
    }
    return closest;
}

static GPtrArray *trace_chain(const ThreadSearch *search)
{
    g_autoptr(GPtrArray) reversed = g_ptr_array_new();
    for (const Node *node = search->outlook.culprit; node && node != search->critical;
         node = search->visits[node->thread->index].from)
        g_ptr_array_add(reversed, (Node *)node);
    g_ptr_array_add(reversed, (Node *)search->critical);
    GPtrArray *chain = g_ptr_array_sized_new(reversed->len);
    for (guint i = reversed->len; i-- > 0;)
        g_ptr_array_add(chain, reversed->pdata[i]);
    return chain;
}

Outlook outlook_find(const Graph *graph, const Node *critical, Urgency urgency)
{
    g_auto(ThreadSearch) search = {};
    search_init(&search, graph, critical, urgency);
    search.resting_functions = list_resting_functions(graph->snapshot);
    start_search(&search);
    for (const Node *node;
         search.outlook.kind != OUTLOOK_ADVANCING && (node = g_queue_pop_head(&search.queue));) {
        Link link = search.visits[node->thread->index].link;
        judge_node(&search, node, link);
        search.outlook.is_delegate_advancing =
            search.outlook.kind == OUTLOOK_ADVANCING && link == LINK_DELEGATE && !node->is_helper;
    }
    search.outlook.is_critical_blocked = is_blocked(&search, critical);
    search.outlook.chain = trace_chain(&search);
    if (search.outlook.kind <= OUTLOOK_HOUSEKEEPING && !search.outlook.culprit)
        search.outlook.coincident_waiter = find_coincident_waiter(&search);
    return search.outlook;
}

void outlook_clear(Outlook *outlook)
{
    g_clear_pointer(&outlook->chain, g_ptr_array_unref);
    g_clear_pointer(&outlook->background, g_ptr_array_unref);
}
