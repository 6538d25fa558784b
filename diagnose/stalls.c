#include "diagnose/stalls.h"

#include "diagnose/thresholds.h"
#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/agent-state.h"

typedef struct {
    const AgentState *agent_state;
    /* By index, what holds each piece of work up. One that is still being worked out is on a cycle.
     */
    Stall *known;
    bool *is_visited;
    const AgentRecord **before; /* On its queue, if that must finish first. */
    Stall *queues;              /* The least hopeful of the work on each, so far. */
    Stall *barred;              /* The same, as it was at the queue's latest clEnqueueBarrier. */
    const AgentRecord *current;
    Stall closing_wait; /* The latest wait for a timeline on the way here: each cycle has one. */
    int depth;
} Search;

static Stall follow_wait(Search *search, AgentWait wait);

static Stall less_hopeful(Stall a, Stall b)
{
    bool is_older = b.kind == a.kind && a.work && b.work && b.work->self < a.work->self;
    return b.kind > a.kind || is_older ? b : a;
}

static Stall more_hopeful(Stall a, Stall b)
{
    return b.kind < a.kind ? b : a;
}

static Stall follow_waits(Search *search, const AgentWait *waits, bool ends_with_any)
{
    Stall stall = {};
    for (size_t followed = 0; waits;) {
        const AgentWait *more = nullptr;
        for (size_t i = 0; i < AGENT_WAITS && waits[i].on; i++) {
            const AgentRecord *on = agent_get_record(search->agent_state, waits[i].on);
            if (on && on->kind == RECORD_MORE_WAITS) {
                more = search->is_visited[on->self % AGENT_RECORDS] ? nullptr : on->waits;
                search->is_visited[on->self % AGENT_RECORDS] = true;
                continue;
            }
            Stall other = follow_wait(search, waits[i]);
            stall =
                followed++ ? (ends_with_any ? more_hopeful : less_hopeful)(stall, other) : other;
        }
        waits = more;
    }
    return stall;
}

static Stall follow_work(Search *search, const AgentRecord *work)
{
    size_t index = work->self % AGENT_RECORDS;
    if (search->is_visited[index] || search->depth == MAX_STALL_DEPTH)
        return search->is_visited[index] && !search->known[index].kind ? search->closing_wait
                                                                       : search->known[index];
    search->is_visited[index] = true;
    search->depth++;
    const AgentRecord *outer = search->current;
    const AgentRecord *before = search->before[index];
    Stall stall = before ? follow_work(search, before) : (Stall){};
    /* A command before this one has certainly not finished, but a submission may have. */
    bool is_held_by_queue = stall_is_hopeless(&stall) || (before && work->kind == RECORD_COMMAND);
    search->current = work;
    if (!is_held_by_queue)
        stall = follow_waits(search, work->waits, false);
    if (work->kind == RECORD_COMMAND && work->old_barriers > 0)
        stall = less_hopeful(stall, search->barred[work->queue % AGENT_RECORDS]);
    if (work->flags & FLAG_AFTER_ALL && agent_get_record(search->agent_state, work->queue))
        stall = less_hopeful(stall, search->queues[work->queue % AGENT_RECORDS]);
    stall.kind = stall.kind ?: STALL_RUNNING;
    stall.work = stall.work ?: work;
    search->current = outer;
    search->depth--;
    return search->known[index] = stall;
}

static Stall follow_timeline(Search *search, const AgentRecord *timeline, uint64_t value)
{
    const Stall unsignalled = {STALL_UNSIGNALLED_VALUE, .object = timeline, .value = value};
    if (timeline->value >= value || timeline->untraced >= value || timeline->flags & FLAG_EXTERNAL)
        return (Stall){};
    if (timeline->promised < value)
        return unsignalled;
    const AgentRecord *first = nullptr;
    FOR_EACH_RECORD(work, search->agent_state)
        if (agent_record_is_work(work) && work->signal.on == timeline->self &&
            work->signal.value >= value && (!first || work->signal.value < first->signal.value))
            first = work;
    Stall outer = search->closing_wait;
    search->closing_wait = (Stall){STALL_CIRCULAR_VALUE, search->current, timeline, .value = value};
    Stall stall = first ? follow_work(search, first) : (Stall){};
    search->closing_wait = outer;
    return stall;
}

static Stall follow_wait(Search *search, AgentWait wait)
{
    const AgentRecord *on = agent_get_record(search->agent_state, wait.on);
    if (!on)
        return (Stall){};
    switch (on->kind) {
    case RECORD_USER_EVENT:
        return (Stall){STALL_UNSET_EVENT, .object = on};
    case RECORD_QUEUE:
        return search->queues[on->self % AGENT_RECORDS];
    case RECORD_TIMELINE:
        return follow_timeline(search, on, wait.value);
    case RECORD_FENCE:
        if (!(on->flags & (FLAG_SIGNALLED | FLAG_SUBMITTED | FLAG_EXTERNAL)))
            return (Stall){STALL_UNSUBMITTED_FENCE, .object = on};
        on = agent_get_record(search->agent_state, on->link);
        return on && agent_record_is_work(on) ? follow_work(search, on) : (Stall){};
    case RECORD_COMMAND:
    case RECORD_SUBMISSION:
        return follow_work(search, on);
    case RECORD_FREE:
    case RECORD_CONTEXT:
    case RECORD_MORE_WAITS:
    case RECORD_KINDS:
        break;
    }
    return (Stall){};
}

static Search search_new(const AgentState *agent_state)
{
    Search search = {
        agent_state,
        .known = g_new0(Stall, AGENT_RECORDS),
        .is_visited = g_new0(bool, AGENT_RECORDS),
        .before = g_new0(const AgentRecord *, AGENT_RECORDS),
        .queues = g_new0(Stall, AGENT_RECORDS),
        .barred = g_new0(Stall, AGENT_RECORDS),
    };
    g_autoptr(GPtrArray) records =
        agent_list_by_age(agent_state, RECORD_COMMAND, RECORD_SUBMISSION);
    g_autofree const AgentRecord **newest = g_new0(const AgentRecord *, AGENT_RECORDS);
    FOR_EACH(const AgentRecord, work, records) {
        const AgentRecord *queue = agent_get_record(agent_state, work->queue);
        if (!queue)
            continue;
        search.before[work->self % AGENT_RECORDS] = newest[queue->self % AGENT_RECORDS];
        if (!(queue->flags & FLAG_OUT_OF_ORDER) || work->flags & FLAG_BARRIER)
            newest[queue->self % AGENT_RECORDS] = work;
    }
    /* Oldest first, so that a long queue needs no deep search. */
    g_autofree uint64_t *old_barriers = g_new0(uint64_t, AGENT_RECORDS);
    FOR_EACH(const AgentRecord, work, records) {
        size_t queue = work->queue % AGENT_RECORDS;
        if (!agent_get_record(agent_state, work->queue))
            continue;
        if (work->old_barriers != old_barriers[queue])
            search.barred[queue] = search.queues[queue];
        old_barriers[queue] = work->old_barriers;
        search.queues[queue] = less_hopeful(search.queues[queue], follow_work(&search, work));
    }
    return search;
}

static void search_clear(Search *search)
{
    g_free(search->known);
    g_free(search->is_visited);
    g_free(search->before);
    g_free(search->queues);
    g_free(search->barred);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

Stall stall_find(const Thread *thread)
{
    const AgentThread *entry = activity_get_blocking_call(thread);
    if (!entry)
        return (Stall){};
    g_auto(Search) search = search_new(thread->process->agent_state);
    return follow_waits(&search, entry->waits, entry->flags & CALL_WAITS_FOR_ANY);
}

Stall stall_of_callbacks(const AgentState *agent_state)
{
    g_auto(Search) search = search_new(agent_state);
    Stall stall = {};
    FOR_EACH_RECORD(work, agent_state)
        if (work->kind == RECORD_COMMAND && work->flags & FLAG_CALLS_BACK)
            stall = stall.kind ? more_hopeful(stall, follow_work(&search, work))
                               : follow_work(&search, work);
    return stall;
}

bool stall_any_command_can_run(const AgentState *agent_state)
{
    g_auto(Search) search = search_new(agent_state);
    FOR_EACH_RECORD(work, agent_state)
        if (work->kind == RECORD_COMMAND && follow_work(&search, work).kind == STALL_RUNNING)
            return true;
    return false;
}

double stall_running_seconds(const Stall *stall, const AgentState *agent_state, double now)
{
    const AgentRecord *queue = agent_get_record(agent_state, stall->work->queue);
    return agent_get_age(MAX(stall->work->since_ns, queue ? queue->since_ns : 0), now);
}

static const AgentHistory *history_of(const AgentState *agent_state, const AgentRecord *work)
{
    const AgentHistory *history = &agent_state->histories[work->value % AGENT_HISTORIES];
    return work->value && history->key == work->value && history->runs >= MIN_RUNS ? history
                                                                                   : nullptr;
}

const AgentHistory *stall_outrun_history(const Stall *stall, const AgentState *agent_state,
                                         double now)
{
    if (stall->kind != STALL_RUNNING || stall->work->flags & FLAG_AFTER_GAP)
        return nullptr;
    double seconds = stall_running_seconds(stall, agent_state, now);
    /* The device may still be busy with older work, from any queue, which then has to be overdue
     * too. */
    FOR_EACH_RECORD(work, agent_state) {
        if (!agent_record_is_work(work) || work->self > stall->work->self)
            continue;
        const AgentHistory *history = history_of(agent_state, work);
        if (!history || seconds <= OVERDUE_FACTOR *
                                       (double)MAX(history->longest_ns, CLOCK_STEP_NS) *
                                       work->launches / 1e9)
            return nullptr;
    }
    return history_of(agent_state, stall->work);
}

Stall stall_measure(Stall stall, const AgentState *agent_state, double now)
{
    if (stall.kind == STALL_RUNNING) {
        stall.running_seconds = stall_running_seconds(&stall, agent_state, now);
        stall.outrun_history = stall_outrun_history(&stall, agent_state, now);
    }
    return stall;
}
