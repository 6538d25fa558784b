#include "report/summary.h"

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/activity.h"
#include "report/absent-parties.h"
#include "report/critical-phrases.h"
#include "report/phrases.h"
#include "report/stall-phrases.h"
#include "report/wait-phrases.h"

static constexpr unsigned MAX_LISTED = 6;

/* "threads 7, 8 and 9"; across processes, their names. */
static char *list_culprits(const Verdict *verdict, bool by_process)
{
    const GPtrArray *nodes = verdict->culprits;
    if (nodes->len > MAX_LISTED)
        return g_strdup_printf("%u threads", nodes->len);
    GString *out = g_string_new(by_process ? "" : "threads ");
    for (guint i = 0; i < nodes->len; i++) {
        const Thread *thread = ((const Node *)nodes->pdata[i])->thread;
        g_autofree char *name =
            by_process ? phrase_process(thread->process) : g_strdup_printf("%d", thread->tid);
        text_list_separator(out, i, nodes->len);
        g_string_append(out, name);
    }
    return g_string_free(out, FALSE);
}

static char *summarize_cycle(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    const Node *first = verdict_get_culprit(verdict);
    bool spans_processes = false;
    bool is_all_locks = true;
    FOR_EACH(Node, node, verdict->culprits) {
        spans_processes = spans_processes || node->thread->process != first->thread->process;
        is_all_locks = is_all_locks && wait_is_for_lock(&node->thread->wait);
    }
    if (verdict->culprits->len == 1) {
        g_autofree char *who = phrase_thread(first->thread, diagnosis->subject);
        g_autofree char *what = phrase_wait(first);
        return g_strdup_printf("%s waits %s, which it holds itself", who, what);
    }
    g_autofree char *members = list_culprits(verdict, spans_processes);
    if (verdict->culprits->len > 2)
        return g_strdup_printf("%s wait for one another in a circle", members);
    return g_strdup_printf(is_all_locks ? "%s each hold a lock that the other wants"
                                        : "%s each wait for the other",
                           members);
}

static char *summarize_owner_gone(const Verdict *verdict, const char *who, const char *what)
{
    const Thread *thread = verdict_get_culprit(verdict)->thread;
    if (thread->wait.owner < 0)
        return g_strdup_printf("%s waits %s, whose owner is gone", who, what);
    return g_strdup_printf("%s waits %s, whose owner, thread %d, %s", who, what, thread->wait.owner,
                           verdict->is_owner_lost_at_fork ? "stayed behind in the parent at fork"
                                                          : "has exited");
}

static char *summarize_spin(const Verdict *verdict, const char *who)
{
    g_autofree char *where = phrase_loop(verdict_get_culprit(verdict)->thread);
    if (verdict->culprits->len == 1)
        return g_strdup_printf("%s spins in %s and makes no progress", who, where);
    g_autofree char *members = list_culprits(verdict, false);
    return g_strdup_printf("%s spin, the first in %s, and none makes progress", members, where);
}

static char *summarize_gpu(const Diagnosis *diagnosis, const char *who, const char *what)
{
    const Verdict *verdict = diagnosis->verdict;
    const Node *waiter = verdict_get_culprit(verdict);
    g_autofree char *call = phrase_runtime_call(waiter->thread);
    bool is_in_driver = waiter->thread->wait.kind == WAIT_DEVICE;
    g_autofree char *wait =
        g_strdup_printf("%s %s%s%s%s%s", who, call ? phrase_call_verb(waiter->thread) : "waits",
                        call ?: "", call && is_in_driver ? "," : "",
                        !call || is_in_driver ? " " : "", !call || is_in_driver ? what : "");
    if (verdict->callback) {
        g_autofree char *callback = phrase_location(verdict->callback->callback);
        return g_strdup_printf(verdict->callback == waiter
                                   ? "%s, inside the callback %s"
                                   : "%s, while the runtime is held up in the callback %s",
                               wait, callback);
    }
    const CodeLocation *loop =
        verdict->culprits->len > 1
            ? thread_find_loop_location(((const Node *)verdict->culprits->pdata[1])->thread)
            : nullptr;
    g_autofree char *where = loop ? phrase_location(loop) : nullptr;
    g_autofree char *stall = phrase_stall(waiter);
    if (stall)
        return g_strconcat(wait, stall, where ? ", and spins in " : nullptr, where, nullptr);
    if (!call && !is_in_driver && !waiter->waits_for_gpu)
        return g_strconcat(wait, ", and only GPU work is left that could wake it",
                           where ? ", which spins in " : nullptr, where, nullptr);
    if (where)
        return g_strdup_printf("%s for work that spins in %s", wait, where);
    return g_strconcat(wait, is_in_driver ? "" : " for GPU work that has not finished", nullptr);
}

static char *add_device_state(const Diagnosis *diagnosis, char *text)
{
    const Verdict *verdict = diagnosis->verdict;
    static const char *const clauses[] = {
        [DEVICE_UNKNOWN] = "",
        [DEVICE_IDLE] = "; the device is idle, with nothing to run for it",
        [DEVICE_BUSY] = "; the device is busy, as it would be with a long job or a hung one",
        [DEVICE_FAULTED] = "; the device has faulted: ",
    };
    g_autofree char *owned = text;
    return g_strconcat(owned,
                       clauses[snapshot_device_state(diagnosis->graph.snapshot, verdict->process)],
                       diagnosis->graph.snapshot->fault, nullptr);
}

static const char *stop_reason(const Process *process)
{
    if (process->is_frozen)
        return "frozen with its cgroup";
    return process_main_thread(process)->last.state == 't' ? "stopped by its tracer"
                                                           : "stopped by a signal";
}

static char *summarize_peer(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    static const char *const troubles[VERDICT_KINDS] = {
        [VERDICT_NONE] = "sleeps with nothing to wake it",
        [VERDICT_SPIN] = "is spinning",
        [VERDICT_DEADLOCK] = "is deadlocked",
        [VERDICT_BLOCKED] = "is itself blocked",
        [VERDICT_GPU_WAIT] = "is waiting for the GPU",
        [VERDICT_KERNEL_WAIT] = "is stuck in the kernel",
        [VERDICT_UNRESPONSIVE] = "is unresponsive",
    };
    const Verdict *root = verdict_get_root(verdict);
    g_autofree char *peer = phrase_process(root->process);
    g_autofree char *waiter =
        verdict->process == diagnosis->subject ? g_strdup("it") : phrase_process(verdict->process);
    const char *way = root == verdict->behind ? "" : ", through others,";
    if (root->kind == VERDICT_STOPPED)
        return g_strdup_printf("%s waits%s on %s, which is %s", waiter, way, peer,
                               stop_reason(root->process));
    return g_strdup_printf("%s waits%s on %s, which %s", waiter, way, peer, troubles[root->kind]);
}

static char *summarize_bus_call(const Verdict *verdict, const Node *caller, const char *who)
{
    if (!caller->bus_service)
        return g_strdup_printf("%s waits for a D-Bus reply", who);
    g_autofree char *service = phrase_process(caller->bus_service);
    g_autofree char *doing =
        verdict->cause == CAUSE_BUS_HANDLER ? phrase_doing(verdict_get_culprit(verdict)) : nullptr;
    const char *state = doing                                  ? ", whose handler is stuck: it "
                        : verdict->cause == CAUSE_NO_BUS_REPLY ? ", which is idle"
                                                               : "";
    return g_strdup_printf("%s waits for a D-Bus reply from %s%s%s", who, service, state,
                           doing ?: "");
}

static char *summarize_grab(const Verdict *verdict)
{
    g_autofree char *holder = phrase_process(verdict->filed_under);
    g_autofree char *server = phrase_process(verdict->grabbed);
    return g_strdup_printf("the X server, %s, serves nobody else while %s holds a grab on it",
                           server, holder);
}

static char *summarize_absence(const Verdict *verdict, const char *who, const char *what)
{
    if (verdict->kind != VERDICT_SPIN)
        return g_strdup_printf("%s waits %s", who, what);
    g_autofree char *where = phrase_loop(verdict_get_culprit(verdict)->thread);
    return g_strdup_printf("%s is busy in %s", who, where);
}

/* Only a thread that awaits input or an event is known to be idle. */
static char *summarize_rest(const Node *node, const char *what)
{
    const Wait *wait = &node->thread->wait;
    bool depends_on_others = node->condition == CONDITION_WAITING || node->awaits_only_signal;
    bool awaits_input = wait->kind == WAIT_POLL || (wait->kind == WAIT_READ && !wait->is_demanding);
    return !depends_on_others || awaits_input
               ? g_strdup_printf("it is idle: its main thread waits %s", what)
               : g_strdup_printf("its main thread waits %s, and something could still end that",
                                 what);
}

static char *summarize_cause(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    if (verdict->cause == CAUSE_STOPPED)
        return g_strdup_printf("it is %s", stop_reason(verdict->process));
    const Node *node = verdict->witness ?: verdict_get_culprit(verdict);
    g_autofree char *who =
        phrase_thread(node->thread, verdict->witness ? verdict->process : diagnosis->subject);
    g_autofree char *what = phrase_wait(node);
    switch (verdict->cause) {
    case CAUSE_POLLS_PATH:
        return g_strdup_printf(
            "%s keeps checking %s and going back to sleep; it may wait for ever for that to change",
            who, activity_polled_path(node->thread));
    case CAUSE_WORKING:
        return g_strdup_printf("nothing shows it to be stuck: %s %s", who,
                               phrase_progress(node->progress));
    case CAUSE_AWAITS_RANKS:
        return g_strdup("it waits for other ranks, and no message arrives; dump them all, and "
                        "'hangwatch merge' will say which holds it up");
    case CAUSE_POLLS_INPUT:
        return g_strdup("it is polling for input, and none is pending");
    case CAUSE_IDLE:
        return summarize_rest(node, what);
    case CAUSE_CYCLE:
        return summarize_cycle(diagnosis);
    case CAUSE_OWNER_GONE:
        return summarize_owner_gone(verdict, who, what);
    case CAUSE_EVENT_LOOP:
    case CAUSE_HELD_LOCK:
    case CAUSE_STOPPED_CYCLE:
    case CAUSE_WAKE_CYCLE:
    case CAUSE_AWAITED_THREAD:
    case CAUSE_HOUSEKEEPING:
    case CAUSE_STUCK_WORKER:
    case CAUSE_STALLED_STREAM:
    case CAUSE_FAILED_CHILD:
        return phrase_critical_verdict(diagnosis, verdict);
    case CAUSE_NO_WAKER:
        return g_strdup_printf("%s waits %s, and nothing is left that could wake it", who, what);
    case CAUSE_SPIN:
        return summarize_spin(verdict, who);
    case CAUSE_STALLED_WORK:
    case CAUSE_GPU:
    case CAUSE_CALLBACK:
        return add_device_state(diagnosis, summarize_gpu(diagnosis, who, what));
    case CAUSE_FAULT:
        return g_strdup_printf("the GPU's driver names it in a fault: %s",
                               diagnosis->graph.snapshot->fault);
    case CAUSE_DRIVER_THREAD:
        return g_strdup_printf("%s is stuck in the GPU's driver, where it waits %s", who, what);
    case CAUSE_KERNEL:
        return g_strdup_printf("%s is stuck in the kernel, where it waits %s", who, what);
    case CAUSE_PEER:
        return summarize_peer(diagnosis);
    case CAUSE_AWAITS_BUS_REPLY:
    case CAUSE_BUS_HANDLER:
    case CAUSE_NO_BUS_REPLY:
        return summarize_bus_call(verdict, node, who);
    case CAUSE_GRAB:
        return summarize_grab(verdict);
    case CAUSE_NOT_SERVING:
    case CAUSE_STOPPED:
        break;
    }
    return summarize_absence(verdict, who, what);
}

char *summary_format(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    const Process *process = verdict->process;
    g_autofree char *cause = summarize_cause(diagnosis);
    if (verdict->timeout_class == TIMEOUT_CLASS_DISPLAY_SERVER) {
        g_autofree char *time =
            text_duration(snapshot_get_watched_seconds(diagnosis->graph.snapshot, process));
        return g_strdup_printf("The %s has served no client for %s%s: %s.",
                               display_role_name(process->traits->display),
                               process->has_served ? "" : "at least ", time, cause);
    }
    /* A process's name keeps its own letter case. */
    bool starts_with_name = (verdict->cause == CAUSE_CYCLE && !g_str_has_prefix(cause, "thread")) ||
                            (verdict->cause == CAUSE_PEER && process != diagnosis->subject);
    g_autofree char *absence = phrase_absent_cause(diagnosis);
    return g_strconcat(starts_with_name ? cause : capitalised(cause), ".", absence ? " " : nullptr,
                       absence ? capitalised(absence) : nullptr, ".", nullptr);
}
