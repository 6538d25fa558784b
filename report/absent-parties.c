#include "report/absent-parties.h"

#include <signal.h>
#include <sys/wait.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"
#include "report/phrases.h"

static constexpr unsigned MAX_LISTED = 4;
/* The futex words of one barrier are this close. */
static constexpr uint64_t BARRIER_BYTES = 32;

static const Thread *get_stuck_thread(const Verdict *root)
{
    return (root->witness ?: verdict_get_culprit(root))->thread;
}

static bool is_failure_recent(const Diagnosis *diagnosis, const Process *process)
{
    double hung_seconds = MAX(process_main_thread(process)->blocked_seconds,
                              diagnosis->graph.snapshot->stuck_seconds);
    return process->failed_child.pid &&
           process->failed_child.age_seconds <= hung_seconds + CHILD_FAILURE_LEAD_SECONDS;
}

/* Programs end their children with these signals, and expect errors of some. */
static bool has_crashed(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && WTERMSIG(status) != SIGINT &&
           WTERMSIG(status) != SIGPIPE;
}

/* The wait must be one that a child could have ended. */
static bool is_crash_the_cause(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    const Process *process = verdict->process;
    if (verdict->cause == CAUSE_FAILED_CHILD)
        return true;
    return verdict_is_hang(verdict->kind) && !verdict->is_proven && !verdict->behind &&
           is_failure_recent(diagnosis, process) && has_crashed(process->failed_child.status) &&
           verdict->kind != VERDICT_GPU_WAIT && verdict->kind != VERDICT_KERNEL_WAIT &&
           !thread_waits_for_lock(get_stuck_thread(verdict));
}

static char *phrase_failed_child(const FailedChild *child)
{
    g_autofree char *ending = exit_status_text(child->status);
    g_autofree char *age = text_duration(child->age_seconds);
    return g_strdup_printf("its child (pid %d) %s %s ago", child->pid, ending, age);
}

/* Only the thread that forks is copied. */
static WaitPurpose get_purpose_lost_at_fork(const Verdict *root)
{
    if (!verdict_is_hang(root->kind) || root->is_proven)
        return PURPOSE_UNKNOWN;
    const Thread *thread = verdict_get_culprit(root)->thread;
    WaitPurpose purpose = thread_get_wait_purpose(thread);
    bool is_lost = purpose == PURPOSE_LOCK
                       ? !thread->wait.owner
                       : purpose == PURPOSE_RESULT || thread_is_in_thread_pool(thread);
    return thread->process->stat.forked_without_exec && thread->tid == thread->process->pid &&
                   !thread->wait.peers && is_lost
               ? purpose
               : PURPOSE_UNKNOWN;
}

char *phrase_absent_cause(const Diagnosis *diagnosis)
{
    WaitPurpose lost = get_purpose_lost_at_fork(verdict_get_root(diagnosis->verdict));
    if (lost != PURPOSE_UNKNOWN)
        return g_strdup(lost == PURPOSE_LOCK
                            ? "that process was forked, and the lock's holder probably stayed "
                              "behind in the parent"
                            : "that process was forked, and its pool's threads probably stayed "
                              "behind in the parent");
    return is_crash_the_cause(diagnosis)
               ? phrase_failed_child(&diagnosis->verdict->process->failed_child)
               : nullptr;
}

const char *advise_on_absent_cause(const Diagnosis *diagnosis)
{
    if (get_purpose_lost_at_fork(verdict_get_root(diagnosis->verdict)) != PURPOSE_UNKNOWN)
        return "create locks and pools after the fork, or start the child by exec (\"spawn\").";
    return is_crash_the_cause(diagnosis)
               ? "find why the child died, and have its parent give up on the work that it had."
               : nullptr;
}

static void add_dead_children(GPtrArray *sentences, const Diagnosis *diagnosis)
{
    const Verdict *root = verdict_get_root(diagnosis->verdict);
    const Process *process = diagnosis->verdict->process;
    bool is_hang = verdict_is_hang(root->kind);
    bool lacks_waker = root->cause == CAUSE_NO_WAKER || root->cause == CAUSE_CYCLE ||
                       root->obstacle == OBSTACLE_EXITED;
    bool is_failure_listed = is_crash_the_cause(diagnosis);
    FOR_EACH_VALUE(Relative, child, process->children) {
        if (!child->has_exited ||
            !(lacks_waker || WIFSIGNALED(child->status) || (is_hang && child->status)))
            continue;
        g_autofree char *ending = exit_status_text(child->status);
        g_ptr_array_add(sentences, g_strdup_printf("its child %s (pid %d) %s", child->name,
                                                   child->pid, ending));
        is_failure_listed = is_failure_listed || child->pid == process->failed_child.pid;
    }
    if (!is_failure_listed && is_failure_recent(diagnosis, process) &&
        (is_hang || has_crashed(process->failed_child.status)))
        g_ptr_array_add(sentences, phrase_failed_child(&process->failed_child));
}

static bool is_recent_regular_waker(const Thread *thread, const Waker *waker)
{
    return waker->count >= MIN_CYCLE_COUNT &&
           waker->age_seconds <= thread->blocked_seconds + CHILD_FAILURE_LEAD_SECONDS;
}

static void add_exited_wakers(GPtrArray *sentences, const Verdict *root)
{
    const Thread *thread = get_stuck_thread(root);
    unsigned count = 0;
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        if (waker->has_exited &&
            (waker->is_for_current_wait || is_recent_regular_waker(thread, waker)) &&
            waker->pid == thread->process->pid && root->obstacle != OBSTACLE_EXITED &&
            count++ < MAX_LISTED)
            g_ptr_array_add(
                sentences,
                g_strdup_printf("thread %d, which used to wake it, has exited", waker->tid));
}

static bool is_same_barrier(const Thread *waiter, uint64_t address)
{
    return address - (wait_get_futex(&waiter->wait)->address - BARRIER_BYTES) < 2 * BARRIER_BYTES;
}

static const char *get_entry_function(const Thread *thread)
{
    const char *function = nullptr;
    FOR_EACH_VALUE(RuntimeFrame, frame, thread->stack.runtime_frames)
        function = frame->is_standard_library ? function : frame->source.function;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        if (!thread->stack.runtime_frames && location_is_authored(frame->location))
            function = frame->location->function;
    return function;
}

/* It has waited at the barrier before, or runs the same function as one that does now. */
static bool is_barrier_member(const Thread *thread, const Thread *waiter)
{
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        if (!waiter->stack.runtime_frames && is_same_barrier(waiter, waker->object))
            return true;
    FOR_EACH_VALUE(Waker, waker, waiter->history.wakers)
        if (waker->is_for_current_wait && waker->tid == thread->tid)
            return true;
    return get_entry_function(thread) &&
           g_strcmp0(get_entry_function(thread), get_entry_function(waiter)) == 0;
}

static void add_barrier_absentees(GPtrArray *sentences, const Diagnosis *diagnosis,
                                  const Verdict *root)
{
    const Thread *waiter = nullptr;
    FOR_EACH(Thread, thread, root->process->threads)
        if (thread_get_wait_purpose(thread) == PURPOSE_BARRIER && !thread_is_in_thread_pool(thread))
            waiter = thread;
    unsigned present_count = 0;
    unsigned absent_count = 0;
    for (guint i = 0; waiter && i < root->process->threads->len; i++) {
        const Thread *thread = root->process->threads->pdata[i];
        /* Each of Python's waiters has a semaphore of its own. */
        if (thread_get_wait_purpose(thread) == PURPOSE_BARRIER &&
            (waiter->stack.runtime_frames ||
             is_same_barrier(waiter, wait_get_futex(&thread->wait)->address))) {
            present_count++;
        } else if (is_barrier_member(thread, waiter) && absent_count++ < MAX_LISTED) {
            const Node *node = graph_node(&diagnosis->graph, thread);
            g_autofree char *who = phrase_thread(thread, diagnosis->subject);
            g_autofree char *where = phrase_caller(node);
            g_ptr_array_add(sentences, g_strdup_printf("absent from the barrier: %s%s%s", who,
                                                       where ? ", in " : "", where ?: ""));
        }
    }
    if (waiter)
        g_ptr_array_add(sentences,
                        g_strdup_printf("%u of its threads %s at the barrier", present_count,
                                        present_count == 1 ? "is" : "are"));
}

GPtrArray *phrase_absent_parties(const Diagnosis *diagnosis)
{
    const Verdict *root = verdict_get_root(diagnosis->verdict);
    GPtrArray *sentences = g_ptr_array_new_with_free_func(g_free);
    add_dead_children(sentences, diagnosis);
    if (verdict_is_hang(root->kind)) {
        add_exited_wakers(sentences, root);
        add_barrier_absentees(sentences, diagnosis, root);
    }
    return sentences;
}
