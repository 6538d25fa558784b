#include "probes/iterators.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/procfs/threads.h"

/* Task states, from the kernel's include/linux/sched.h. */
enum {
    TASK_INTERRUPTIBLE = 0x1,
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_STOPPED = 0x4,
    TASK_TRACED = 0x8,
    TASK_NOLOAD = 0x400,
    TASK_FROZEN = 0x8000,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* Iterates over the threads of process `pid`, or if that is 0, over thread `tid`. */
static FILE *open_iterator(int program, pid_t pid, pid_t tid, GError **error)
{
    union bpf_iter_link_info scope = {.task = {.tid = (__u32)tid, .pid = (__u32)pid}};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &scope, .iter_info_len = sizeof(scope));
    auto_fd int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
    int fd = link < 0 ? -1 : bpf_iter_create(link);
    if (fd >= 0)
        return fdopen(fd, "r");
    fail_errno(error, "%s of a task iterator failed",
               link < 0 ? "bpf_link_create" : "bpf_iter_create");
    return nullptr;
}

/* The end of the output means that task `id` has exited. */
static bool read_record(FILE *iterator, pid_t id, void *record, size_t size, GError **error)
{
    if (fread(record, size, 1, iterator) == 1)
        return true;
    return ferror(iterator) ? fail_errno(error, "read of a BPF task iterator failed")
                            : fail_exited(error, id);
}

static char state_letter(const struct thread_record *record)
{
    if (record->exit_state)
        return 'Z';
    if (record->state & TASK_TRACED)
        return 't';
    if (record->state & TASK_STOPPED)
        return 'T';
    if (record->state & (TASK_UNINTERRUPTIBLE | TASK_FROZEN))
        return record->state & TASK_NOLOAD ? 'I' : 'D';
    return record->state & TASK_INTERRUPTIBLE ? 'S' : 'R';
}

static bool read_thread(FILE *iterator, pid_t id, ThreadState *thread, bool *is_last,
                        GError **error)
{
    struct thread_record record;
    if (!read_record(iterator, id, &record, sizeof(record), error))
        return false;
    *is_last = record.is_last;
    *thread = (ThreadState){
        .tid = (pid_t)record.tid,
        .state = state_letter(&record),
        .on_cpu = record.on_cpu,
        .cpu_ns = record.cpu_ns,
        .queued_ns = record.queued_ns,
        .timeslices = record.timeslices,
        .off_cpu_ns = record.off_cpu_ns,
        .blocked_signals = record.blocked_signals,
        .registers.abi = abi_get(0),
        .call.number = -1,
        .has_activity = record.is_watched,
    };
    if (record.has_activity &&
        !read_record(iterator, id, &thread->activity, sizeof(thread->activity), error))
        return false;
    g_strlcpy(thread->name, record.name, sizeof(thread->name));
    thread->activity.path[sizeof(thread->activity.path) - 1] = '\0';
    if (thread_has_exited(thread))
        return true;

    SystemCall *call = &thread->call;
    call->number = arch_registers_from_kernel(record.registers, &thread->registers);
    const Abi *abi = thread->registers.abi;
    call->kind = syscall_kind(abi, call->number);
    for (int i = 0; call->number >= 0 && i < CALL_ARGUMENTS; i++)
        call->arguments[i] = thread->registers.value[abi->call_arguments[i]];
    return true;
}

bool iterator_read_thread(int program, pid_t tid, ThreadState *thread, GError **error)
{
    g_autoptr(FILE) iterator = open_iterator(program, 0, tid, error);
    bool is_last;
    /* Before Linux 6.1 the scope is ignored. */
    return iterator && read_thread(iterator, tid, thread, &is_last, error) &&
           (thread->tid == tid ||
            fail(error, "the BPF task iterator for tid %d returned tid %d", tid, thread->tid));
}

/* The kernel ends an iteration early when the thread at its cursor exits. */
static bool add_missed_threads(int program, pid_t pid, GArray *threads, GError **error)
{
    g_autoptr(GArray) tids = threads_list(pid, error);
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_VALUE(ThreadState, thread, threads)
        g_hash_table_add(seen, GINT_TO_POINTER(thread->tid));
    FOR_EACH_VALUE(pid_t, tid, tids) {
        g_autoptr(GError) failure = nullptr;
        ThreadState thread;
        if (g_hash_table_contains(seen, GINT_TO_POINTER(*tid)))
            continue;
        if (iterator_read_thread(program, *tid, &thread, &failure))
            g_array_append_val(threads, thread);
        else if (!error_is_exit(failure))
            return fail_with(error, &failure);
    }
    return tids && (threads->len > 0 || fail_exited(error, pid));
}

GArray *iterator_read_threads(int program, pid_t pid, GError **error)
{
    g_autoptr(FILE) iterator = open_iterator(program, pid, 0, error);
    if (!iterator)
        return nullptr;
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(ThreadState));
    g_autoptr(GError) failure = nullptr;
    bool is_last = false;
    for (ThreadState thread; !is_last && read_thread(iterator, pid, &thread, &is_last, &failure);)
        g_array_append_val(threads, thread);
    bool is_complete =
        is_last || (error_is_exit(failure) ? add_missed_threads(program, pid, threads, error)
                                           : fail_with(error, &failure));
    return is_complete ? g_steal_pointer(&threads) : nullptr;
}

bool iterator_read_handlers(int program, pid_t tid, struct handlers_record *handlers,
                            GError **error)
{
    g_autoptr(FILE) iterator = open_iterator(program, 0, tid, error);
    return iterator && read_record(iterator, tid, handlers, sizeof(*handlers), error);
}

GArray *iterator_read_histories(int program, pid_t pid, GError **error)
{
    g_autoptr(FILE) iterator = open_iterator(program, pid, 0, error);
    if (!iterator)
        return nullptr;
    g_autoptr(GArray) histories = g_array_new(FALSE, FALSE, sizeof(struct history_record));
    g_autoptr(GError) failure = nullptr;
    for (struct history_record record;
         read_record(iterator, pid, &record, sizeof(record), &failure);)
        g_array_append_val(histories, record);
    return error_is_exit(failure) || fail_with(error, &failure) ? g_steal_pointer(&histories)
                                                                : nullptr;
}
