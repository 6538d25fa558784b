#include "report/critical-phrases.h"

#include <math.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/stacks.h"
#include "report/phrases.h"

static constexpr unsigned MAX_LISTED = 4;

static char *phrase_waker(const Process *process, const Waker *waker)
{
    if (waker->pid == process->pid)
        return *waker->name && !g_str_equal(waker->name, process->stat.name)
                   ? g_strdup_printf("thread %d \"%s\"", waker->tid, waker->name)
                   : g_strdup_printf("thread %d", waker->tid);
    FOR_EACH_VALUE(Relative, child, process->children)
        if (child->pid == waker->pid)
            return g_strdup_printf("its child %s (pid %d)", child->name, child->pid);
    return g_strdup_printf("pid %d", waker->pid);
}

static void append_caller(GString *out, const Node *node)
{
    g_autofree char *where = phrase_caller(node);
    if (where)
        g_string_append_printf(out, " in %s", where);
}

static const char *get_culprit_verb(const Verdict *verdict)
{
    const Node *culprit = verdict_get_culprit(verdict);
    switch (verdict->obstacle) {
    case OBSTACLE_BLOCKED:
        return "is itself blocked";
    case OBSTACLE_STOPPED:
        return "is stopped";
    case OBSTACLE_SPIN:
        return "spins";
    case OBSTACLE_NONE:
    case OBSTACLE_IDLE:
    case OBSTACLE_EXITED:
        break;
    }
    return isfinite(culprit->thread->wait.timeout) ? "only polls" : "waits";
}

static char *phrase_hold(const Verdict *verdict)
{
    static const char *const objects[] = {
        [PURPOSE_UNKNOWN] = "",
        [PURPOSE_ITEM] = " for an item",
        [PURPOSE_SPACE] = " for space",
        [PURPOSE_REMAINDER] = " for the rest of a stream",
        [PURPOSE_JOIN] = "",
        [PURPOSE_DRAIN] = " for a queue to drain",
        [PURPOSE_RESULT] = " for a result",
        [PURPOSE_BARRIER] = " at a barrier",
        [PURPOSE_LOCK] = " for a lock",
    };
    const Thread *thread = verdict->witness->thread;
    if (verdict->cause == CAUSE_EVENT_LOOP)
        return g_strdup("its event loop is blocked");
    g_autofree char *who = thread == process_main_thread(thread->process)
                               ? g_strdup("its main thread")
                               : phrase_thread(thread, thread->process);
    return verdict->witness->condition == CONDITION_SPINNING
               ? g_strconcat(who, " spins", nullptr)
               : g_strconcat(who, " waits", objects[thread_get_wait_purpose(thread)], nullptr);
}

char *phrase_critical_verdict(const Diagnosis *diagnosis, const Verdict *verdict)
{
    const Node *culprit = verdict_get_culprit(verdict);
    g_autofree char *hold = phrase_hold(verdict);
    GString *out = g_string_new(hold);
    append_caller(out, verdict->witness);
    if (culprit != verdict->witness) {
        g_autofree char *who = phrase_thread(culprit->thread, diagnosis->subject);
        g_string_append_printf(out, ", behind %s, which %s", who, get_culprit_verb(verdict));
        append_caller(out, culprit);
    }
    if (verdict->obstacle == OBSTACLE_EXITED) {
        g_autofree char *who = phrase_waker(culprit->thread->process, verdict->waker);
        g_string_append_printf(out, "; %s, which had ended that wait %u times, has exited", who,
                               verdict->waker->count);
    } else if (verdict->cause == CAUSE_STALLED_STREAM) {
        g_string_append(out, wait_get_descriptors(&culprit->thread->wait)->type != AWAITED_SOCKET
                                 ? "; the child that it read from has exited, but another process "
                                   "has inherited the pipe"
                                 : ", which has stopped in the middle of a response");
    } else if (verdict->coincident_waiter) {
        g_autofree char *who =
            phrase_thread(verdict->coincident_waiter->thread, diagnosis->subject);
        g_string_append_printf(out, "; %s began to wait at the same time", who);
        append_caller(out, verdict->coincident_waiter);
    } else if (verdict->cause == CAUSE_HOUSEKEEPING) {
        g_string_append(out, ", and only housekeeping is left that could end that");
    } else if (verdict->cause == CAUSE_WAKE_CYCLE && culprit != verdict->witness) {
        g_string_append(out, "; every thread that ever ended these waits is now in one of them");
    } else if (culprit == verdict->witness && verdict->obstacle == OBSTACLE_SPIN) {
        g_string_append(out, " and makes no progress, while the main thread carries on");
    } else if (culprit == verdict->witness) {
        g_string_append(out, ", and no thread is working to end that");
    }
    return g_string_free(out, FALSE);
}

char *phrase_background(const Diagnosis *diagnosis, const Verdict *verdict)
{
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    for (guint i = 0;
         verdict->background && i < verdict->background->len && listed->len <= MAX_LISTED; i++) {
        Node *node = verdict->background->pdata[i];
        if (!g_ptr_array_find(listed, node, nullptr) &&
            !g_ptr_array_find(verdict->chain, node, nullptr))
            g_ptr_array_add(listed, node);
    }
    GString *out = g_string_new(nullptr);
    for (guint i = 0; i < listed->len; i++) {
        g_autofree char *who =
            phrase_thread(((const Node *)listed->pdata[i])->thread, diagnosis->subject);
        text_list_separator(out, i, listed->len);
        g_string_append(out, i < MAX_LISTED ? who : "others");
    }
    return g_string_free(out, listed->len == 0);
}
