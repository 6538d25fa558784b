#include "lib/procfs/threads.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/procfs/access.h"
#include "lib/procfs/proc.h"

static constexpr guint MAX_LISTING_PASSES = 8;

/* "running", "-1 SP PC", or the call's number, six arguments, SP and PC. */
static void parse_syscall(char *text, ThreadState *thread)
{
    if (!text || g_str_has_prefix(text, "running"))
        return;
    Registers *registers = &thread->registers;
    const Abi *abi = registers->abi;
    SystemCall *call = &thread->call;
    call->number = strtol(text, &text, 10);
    call->kind = syscall_kind(abi, call->number);
    for (int i = 0; call->number >= 0 && i < CALL_ARGUMENTS; i++) {
        call->arguments[i] = strtoull(text, &text, 16);
        registers_set(registers, abi->call_arguments[i], call->arguments[i]);
    }
    registers_set(registers, abi->sp, strtoull(text, &text, 16));
    registers_set(registers, abi->pc, strtoull(text, &text, 16));
    thread->on_cpu = false;
}

bool thread_read_schedule(pid_t pid, ThreadState *thread)
{
    g_autofree char *schedule = read_file("/proc/%d/task/%d/schedstat", pid, thread->tid);
    char *cursor = schedule;
    if (!cursor)
        return false;
    thread->cpu_ns = strtoull(cursor, &cursor, 10);
    thread->queued_ns = strtoull(cursor, &cursor, 10);
    thread->timeslices = strtoull(cursor, &cursor, 10);
    return thread->timeslices > 0;
}

double thread_read_last_run_seconds(pid_t pid, pid_t tid)
{
    g_autofree char *text = read_file("/proc/%d/task/%d/sched", pid, tid);
    const char *line = text ? strstr(text, "\nse.exec_start") : nullptr;
    const char *value = line ? strchr(line, ':') : nullptr;
    return value ? g_ascii_strtod(value + 1, nullptr) / 1e3 : 0;
}

bool thread_read_proc(pid_t pid, pid_t tid, ThreadState *thread, GError **error)
{
    g_autofree char *stat_text = read_file("/proc/%d/task/%d/stat", pid, tid);
    ProcStat stat;
    if (!stat_text)
        return fail_for_task(error, tid, "read of /proc/PID/stat");
    if (!proc_parse_stat(stat_text, &stat))
        return fail(error, "cannot parse /proc/%d/stat", tid);
    *thread = (ThreadState){
        .tid = tid,
        .state = stat.state,
        .on_cpu = true,
        .blocked_signals = stat.blocked_signals,
        .registers.abi = abi_get(stat.is_32_bit),
        .call.number = -1,
    };
    g_strlcpy(thread->name, stat.name, sizeof(thread->name));

    (void)thread_read_schedule(pid, thread);
    if (stat.state != 'R' && !thread_has_exited(thread)) {
        g_autofree char *call = access_system_call(pid, tid);
        parse_syscall(call, thread);
        if (call && thread->on_cpu)
            thread->state = 'R';
    }
    return true;
}

GArray *threads_list(pid_t pid, GError **error)
{
    g_autoptr(GArray) tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    /* A listing skips live threads if a listed one exits meanwhile, so it is repeated until it has
     * the same threads as the one before. */
    for (guint pass = 0, previous_count = 0; pass < MAX_LISTING_PASSES; pass++) {
        g_autoptr(GArray) listed = read_numbered_entries("/proc/%d/task", pid);
        if (!listed) {
            fail_for_task(error, pid, "opendir of /proc/PID/task");
            return nullptr;
        }
        guint known_count = tids->len;
        FOR_EACH_VALUE(pid_t, tid, listed)
            if (g_hash_table_add(seen, GINT_TO_POINTER(*tid)))
                g_array_append_val(tids, *tid);
        if (tids->len == known_count && listed->len == previous_count)
            break;
        previous_count = listed->len;
    }
    return g_steal_pointer(&tids);
}

GArray *threads_read_proc(pid_t pid, GError **error)
{
    g_autoptr(GArray) tids = threads_list(pid, error);
    if (!tids)
        return nullptr;
    g_autoptr(GArray) threads = g_array_sized_new(FALSE, FALSE, sizeof(ThreadState), tids->len);
    FOR_EACH_VALUE(pid_t, tid, tids) {
        g_autoptr(GError) failure = nullptr;
        ThreadState thread;
        if (thread_read_proc(pid, *tid, &thread, &failure)) {
            g_array_append_val(threads, thread);
        } else if (!error_is_exit(failure)) {
            fail_with(error, &failure);
            return nullptr;
        }
    }
    return threads->len > 0 || fail_exited(error, pid) ? g_steal_pointer(&threads) : nullptr;
}
