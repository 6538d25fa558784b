#include "daemon/incident/tree-progress.h"

#include <signal.h>

#include "daemon/incident/supervisor.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/procfs/proc.h"

/* A launcher that polls its children uses less of a CPU than this. */
static constexpr double WORKING_SHARE = 0.05;
/* A launcher's polls are closer together than this. */
static constexpr double LONG_SLEEP_SECONDS = 0.7;

typedef struct {
    uint64_t cpu_ns;
    uint64_t busy_ns; /* Running, or waiting for a CPU. */
    uint64_t io_bytes;
    double ran_at;
} Counters;

static uint64_t sum_busy_time(const MonitoredProcess *process)
{
    uint64_t busy_ns = process->cpu_ns;
    const GArray *threads = detector_get_threads(process->detector);
    FOR_EACH_VALUE(ThreadState, thread, threads)
        busy_ns += thread->queued_ns;
    return busy_ns;
}

static Counters read_counters(const MonitoredProcess *process, const Counters *before, double now)
{
    if (before && before->cpu_ns == process->cpu_ns)
        return *before;
    /* These include the children that it has reaped. If they cannot be read, any run counts. */
    g_autofree char *io = read_file("/proc/%d/io", process->pid);
    uint64_t io_bytes = io ? proc_field_number(io, "rchar", 10) + proc_field_number(io, "wchar", 10)
                           : process->cpu_ns;
    return (Counters){process->cpu_ns, sum_busy_time(process), io_bytes, now};
}

/* A shell without job control starts a background job with these two signals ignored. */
static bool is_background_job(pid_t pid)
{
    constexpr uint64_t signals = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1);
    g_autofree char *status = read_file("/proc/%d/status", pid);
    return (proc_field_number(status, "SigIgn", 16) & signals) == signals;
}

static bool is_plain_sleep(const SystemCall *call)
{
    return call->kind == CALL_SLEEP || (call->kind == CALL_SELECT && call->arguments[0] == 0);
}

static bool is_timed_futex_wait(const SystemCall *call)
{
    constexpr int TIMEOUT_ARGUMENT = 3;
    return call->kind == CALL_FUTEX && call->arguments[TIMEOUT_ARGUMENT] != 0;
}

static GHashTable *find_sleepers(const GPtrArray *processes)
{
    GHashTable *sleepers = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(MonitoredProcess, process, processes) {
        const GArray *threads = detector_get_threads(process->detector);
        FOR_EACH_VALUE(ThreadState, thread, threads)
            if (thread_is_asleep(thread) &&
                (is_plain_sleep(&thread->call) || is_timed_futex_wait(&thread->call)))
                g_hash_table_insert(sleepers, GINT_TO_POINTER(thread->tid),
                                    GSIZE_TO_POINTER(thread->timeslices));
    }
    return sleepers;
}

/* A thread that has woken since, and left the hang as it was, is only housekeeping. */
static bool awaits_first_deadline(const MonitoredProcess *process, GHashTable *sleepers)
{
    const GArray *threads = detector_get_threads(process->detector);
    if (supervisor_get_diagnosis(process)->grace_seconds == 0)
        return false;
    FOR_EACH_VALUE(ThreadState, thread, threads)
        if (g_hash_table_lookup(sleepers, GINT_TO_POINTER(thread->tid)) ==
            GSIZE_TO_POINTER(thread->timeslices))
            return true;
    return false;
}

static bool is_held_by_debugger(const GArray *threads)
{
    FOR_EACH_VALUE(ThreadState, thread, threads)
        if (thread->state == 't')
            return true;
    return false;
}

/* Its launchers poll a hung process, and its idle workers poll for its next task. */
static bool is_relative_of_hung_process(const MonitoredProcess *process, const GPtrArray *hung)
{
    FOR_EACH(MonitoredProcess, other, hung)
        if (proc_is_descendant(other->pid, process->pid) ||
            proc_is_descendant(process->pid, other->pid))
            return true;
    return false;
}

static bool has_progressed(const MonitoredProcess *process, const Counters *before,
                           const Counters *after, const GPtrArray *hung, double seconds, double now)
{
    const GArray *threads = detector_get_threads(process->detector);
    const DiagnosisSummary *diagnosis = supervisor_get_diagnosis(process);
    if (!before || !threads || after->io_bytes != before->io_bytes)
        return true;
    bool has_run = after->cpu_ns != before->cpu_ns;
    if (diagnosis->standstill == STANDSTILL_EXCUSED || (!has_run && is_held_by_debugger(threads)))
        return true;
    bool is_busy =
        has_run && (double)(after->busy_ns - before->busy_ns) / 1e9 > WORKING_SHARE * seconds;
    if (verdict_is_hang(diagnosis->kind))
        return diagnosis->standstill == STANDSTILL_NONE ||
               (is_busy && diagnosis->kind == VERDICT_DEADLOCK);
    if (has_run)
        return is_busy || !is_relative_of_hung_process(process, hung);
    const ThreadState *main_thread = &g_array_index(threads, ThreadState, 0);
    return main_thread->state == 'R' ||
           (is_plain_sleep(&main_thread->call) && now - after->ran_at >= LONG_SLEEP_SECONDS &&
            !is_background_job(process->pid));
}

void tree_progress_update(TreeProgress *progress, const GPtrArray *processes, double now)
{
    g_autoptr(GHashTable) earlier = progress->counters;
    g_autoptr(GPtrArray) hung = g_ptr_array_new();
    FOR_EACH(MonitoredProcess, process, processes)
        if (verdict_is_hang(supervisor_get_diagnosis(process)->kind))
            g_ptr_array_add(hung, process);

    progress->counters = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    progress->sleepers = progress->sleepers ?: find_sleepers(hung);
    bool has_progress = !earlier || g_hash_table_size(earlier) != processes->len;
    FOR_EACH(MonitoredProcess, process, hung)
        has_progress = has_progress || awaits_first_deadline(process, progress->sleepers);
    FOR_EACH(MonitoredProcess, process, processes) {
        void *key = GINT_TO_POINTER(process->pid);
        const Counters *before = earlier ? g_hash_table_lookup(earlier, key) : nullptr;
        Counters after = read_counters(process, before, now);
        g_hash_table_insert(progress->counters, key, g_memdup2(&after, sizeof(after)));
        has_progress = has_progress || has_progressed(process, before, &after, hung,
                                                      now - progress->updated_at, now);
    }
    progress->updated_at = now;
    if (has_progress)
        progress->progress_at = now;
}

void tree_progress_clear(TreeProgress *progress)
{
    g_clear_pointer(&progress->counters, g_hash_table_unref);
    g_clear_pointer(&progress->sleepers, g_hash_table_unref);
}

bool process_waits_without_timeout(const MonitoredProcess *process)
{
    const GArray *threads = detector_get_threads(process->detector);
    FOR_EACH_VALUE(ThreadState, thread, threads) {
        enum call_kind kind = thread->call.kind;
        bool has_no_timeout = kind == CALL_READ || kind == CALL_WRITE || kind == CALL_CHILD_WAIT ||
                              kind == CALL_FILE_LOCK ||
                              (kind == CALL_FUTEX && !is_timed_futex_wait(&thread->call));
        if (!thread_has_exited(thread) && !(thread_is_asleep(thread) && has_no_timeout))
            return false;
    }
    return threads != nullptr;
}
