#include "report/stall-phrases.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/model/agent-state.h"
#include "report/agent-json.h"
#include "report/text/api-text.h"

static char *phrase_running(const Stall *stall, const AgentState *agent_state)
{
    g_autofree char *work = agent_describe_record(agent_state, stall->work);
    g_autofree char *time = text_duration(stall->running_seconds);
    const AgentHistory *history = stall->outrun_history;
    if (stall->work->flags & FLAG_AFTER_GAP)
        return g_strdup_printf(
            ": %s, or work before it that the agent had no room to record, has not finished in %s",
            work, time);
    const AgentRecord *queue = agent_get_record(agent_state, stall->work->queue);
    if (stall->work->kind == RECORD_SUBMISSION && queue && queue->link != stall->work->self)
        return g_strdup_printf(": %s, or one before it, has not finished in %s", work, time);
    if (!history)
        return g_strdup_printf(": %s has run for %s", work, time);
    g_autofree char *longest = text_duration(MAX((double)history->longest_ns / 1e9, 0.004));
    return g_strdup_printf(": %s has run for %s, though none of its %" PRIu64
                           " earlier runs took over %s",
                           work, time, history->runs, longest);
}

static char *phrase_omission(const Stall *stall)
{
    const AgentRecord *object = stall->object;
    if (stall->kind == STALL_UNSET_EVENT)
        return g_strdup(object->flags & FLAG_RELEASED ? " and released without being set"
                                                      : " and never set");
    if (stall->kind == STALL_CIRCULAR_VALUE)
        return g_strdup("; the work that signals it cannot start before this has run");
    if (stall->kind == STALL_UNSUBMITTED_FENCE)
        return g_strdup(object->value ? " and not submitted since it was reset"
                                      : " and never submitted");
    return g_strdup_printf("; the last value seen signalled is %" PRIu64
                           ", and no submission goes past %" PRIu64,
                           object->value, object->promised);
}

char *phrase_stall(const Node *node)
{
    const Process *process = node->thread->process;
    const Stall *stall = &node->stall;
    if (!stall_is_hopeless(stall))
        return stall->kind == STALL_RUNNING ? phrase_running(stall, process->agent_state) : nullptr;

    GString *out = g_string_new(nullptr);
    g_autofree char *work =
        stall->work ? agent_describe_record(process->agent_state, stall->work) : nullptr;
    if (work)
        g_string_append_printf(out, ": %s waits", work);
    g_string_append(out, " for ");
    if (stall->object->kind == RECORD_TIMELINE)
        g_string_append_printf(out, "value %" PRIu64 " of ", stall->value);
    g_autofree char *object = agent_describe_record(process->agent_state, stall->object);
    g_autoptr(json_t) site = site_json(process, &stall->object->site);
    g_autofree char *where = site_text(site);
    g_autofree char *omission = phrase_omission(stall);
    g_string_append_printf(out, "%s, created%s%s%s", object, where ? " in " : "", where ?: "",
                           omission);
    return g_string_free(out, FALSE);
}

const char *stall_advice(const Stall *stall)
{
    switch (stall->kind) {
    case STALL_UNSET_EVENT:
        return "call clSetUserEventStatus on every path, with a negative status to cancel.";
    case STALL_UNSUBMITTED_FENCE:
        return "create the fence signalled, or reset it only just before a submission.";
    case STALL_CIRCULAR_VALUE:
        return "submit the work that signals first, or on another queue.";
    case STALL_UNSIGNALLED_VALUE:
        return "compare the values that are waited for with those that are submitted.";
    case STALL_UNKNOWN:
    case STALL_RUNNING:
        break;
    }
    return nullptr;
}
