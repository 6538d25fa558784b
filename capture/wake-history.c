#include "capture/wake-history.h"

#include <math.h>

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/model/activity.h"
#include "lib/procfs/proc.h"
#include "lib/procfs/threads.h"

/* Each costs a read of /proc. */
static constexpr unsigned MAX_PROC_READS = 256;

static void read_blocked_times(const Process *process, bool has_probes)
{
    double now = has_probes ? 0 : thread_read_last_run_seconds(getpid(), gettid());
    unsigned read_count = 0;
    FOR_EACH(Thread, thread, process->threads) {
        if (!thread_is_asleep(&thread->last))
            continue;
        double last_run = now > 0 && read_count++ < MAX_PROC_READS
                              ? thread_read_last_run_seconds(process->pid, thread->tid)
                              : 0;
        thread->blocked_seconds =
            last_run > 0 ? MAX(now - last_run, 0) : (double)thread->last.off_cpu_ns / 1e9;
    }
}

static bool is_at_current_depth(const Thread *thread, const struct waker_record *record)
{
    return activity_is_in_wait(thread) &&
           record->stack_pointer == registers_sp(&thread->last.registers);
}

static bool is_for_current_wait(const Thread *thread, const struct waker_record *record)
{
    const SystemCall *call = &thread->last.call;
    /* A condition variable's waiters move between its two adjacent futex words. */
    return is_at_current_depth(thread, record) &&
           (call->kind != CALL_FUTEX || record->object / 8 == call->arguments[0] / 8);
}

static void add_waker(Thread *thread, const struct waker_record *record, GHashTable *threads,
                      double now)
{
    Waker waker = {
        .tid = (pid_t)record->tid,
        .pid = (pid_t)record->pid,
        .creator_tid = (pid_t)record->creator_tid,
        .count = record->count,
        .resumed_count = record->resumed_count,
        .object = record->object,
        .age_seconds = MAX(now - (double)record->last_ns / 1e9, 0),
        .first_age_seconds = MAX(now - (double)record->first_ns / 1e9, 0),
        .resumed_age_seconds = MAX(now - (double)record->resumed_ns / 1e9, 0),
        .longest_gap_seconds = (double)record->longest_gap_ns / 1e9,
        .is_for_current_wait = is_for_current_wait(thread, record),
        .is_at_current_depth = is_at_current_depth(thread, record),
        .call_number = (int)record->call_number,
    };
    if (waker.pid == thread->process->pid) {
        const Thread *sibling = g_hash_table_lookup(threads, GINT_TO_POINTER(waker.tid));
        waker.has_exited =
            sibling ? thread_has_exited(&sibling->last) : !thread->process->threads_changed;
        memcpy(waker.name, record->name, sizeof(waker.name) - 1);
    } else if (waker.pid && waker.call_number == thread->last.call.number) {
        waker.has_exited = !proc_live_thread(waker.pid);
    }
    g_array_append_val(thread->history.wakers, waker);
}

static bool has_moved_data(const Thread *thread)
{
    g_autofree char *io = read_file("/proc/%d/task/%d/io", thread->process->pid, thread->tid);
    return !io || proc_field_number(io, "rchar", 10) + proc_field_number(io, "wchar", 10) > 0;
}

void wake_history_read(CaptureSession *session, Process *process)
{
    read_blocked_times(process, session->probes != nullptr);
    g_autoptr(GError) error = nullptr;
    g_autoptr(GArray) records = probes_read_histories(session->probes, process->pid, &error);
    if (error || session->request->history_failure)
        snapshot_add_gap(&session->snapshot, "who woke each thread", "%s",
                         error ? error->message : session->request->history_failure);
    if (!records)
        return;
    g_autoptr(GHashTable) threads = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Thread, thread, process->threads)
        g_hash_table_insert(threads, GINT_TO_POINTER(thread->tid), thread);
    double now = monotonic_seconds();
    unsigned read_count = 0;
    FOR_EACH_VALUE(struct history_record, record, records) {
        Thread *thread = g_hash_table_lookup(threads, GINT_TO_POINTER(record->tid));
        if (!thread || thread->history.wakers)
            continue;
        if (record->failed_child.pid)
            process->failed_child =
                (FailedChild){(pid_t)record->failed_child.pid, (int)record->failed_child.status,
                              MAX(now - (double)record->failed_child.time_ns / 1e9, 0)};
        thread->history = (WakeHistory){
            .wakers = g_array_new(FALSE, FALSE, sizeof(Waker)),
            .creator_tid = (pid_t)record->creator_tid,
            .age_seconds = now - (double)record->started_ns / 1e9,
            .has_moved_data = isfinite(thread->wait.timeout) &&
                              (read_count++ >= MAX_PROC_READS || has_moved_data(thread)),
        };
        for (size_t i = 0; i < WAKER_SLOTS; i++)
            if (record->wakers[i].stack_pointer)
                add_waker(thread, &record->wakers[i], threads, now);
    }
}
