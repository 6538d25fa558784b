#include "capture/secrets.h"

#include "capture/isolation.h"
#include "capture/path-view.h"
#include "lib/base/each.h"
#include "lib/base/redact-command.h"
#include "lib/base/timed-task.h"
#include "lib/procfs/proc.h"
#include "lib/procfs/title-reader.h"

static constexpr double READ_TIMEOUT_SECONDS = 0.7;

/* A worker makes one report, and its sandbox inherits this. */
static Redactor *worker_redactor;

typedef struct {
    pid_t tid; /* 0 for a private process. */
    char *executable;
    GStrv command; /* NULL for a process that is only named. */
    GStrv environment;
} CommandRecord;

/* It owns all its data, because its thread may outlive the timeout. */
typedef struct {
    GArray *records; /* CommandRecord: the snapshot's processes in order, then their relatives. */
    Redactor *redactor;
    bool may_block;
} RedactionTask;

const Redactor *secrets_get_redactor(void)
{
    return worker_redactor ?: (worker_redactor = redactor_new());
}

static void clear_record(void *data)
{
    CommandRecord *record = data;
    g_free(record->executable);
    g_strfreev(record->command);
    g_strfreev(record->environment);
}

static GPtrArray *list_relatives(const Snapshot *snapshot)
{
    GPtrArray *relatives = g_ptr_array_new();
    FOR_EACH(Process, process, snapshot->processes) {
        const GArray *groups[] = {process->parents, process->children, process->waiters,
                                  process->also_stuck};
        for (size_t i = 0; i < G_N_ELEMENTS(groups); i++)
            FOR_EACH_VALUE(Relative, relative, groups[i])
                g_ptr_array_add(relatives, relative);
        if (process->tracer.pid)
            g_ptr_array_add(relatives, &process->tracer);
    }
    return relatives;
}

/* The sandbox inherits whatever the worker has read. */
static bool may_read_title(const CaptureSession *session, pid_t pid)
{
    return !isolation_is_enabled() || proc_owner(pid) == session->request->reader;
}

static RedactionTask *create_task(const CaptureSession *session, const GPtrArray *relatives,
                                  bool may_block)
{
    RedactionTask *task = g_new(RedactionTask, 1);
    *task = (RedactionTask){g_array_new(FALSE, FALSE, sizeof(CommandRecord)), redactor_new(),
                            may_block};
    g_array_set_clear_func(task->records, clear_record);
    FOR_EACH(Process, process, session->snapshot.processes) {
        CommandRecord record = {};
        if (!process->is_private)
            record = (CommandRecord){process->tid, g_strdup(process->exe),
                                     g_strdupv(process->command) ?: g_new0(char *, 1),
                                     g_strdupv(process->environment)};
        g_array_append_val(task->records, record);
    }
    FOR_EACH(Relative, relative, relatives)
        if (may_read_title(session, relative->pid) &&
            !proc_is_named_after_program(relative->pid, relative->name))
            g_array_append_val(task->records, ((CommandRecord){.tid = relative->pid}));
    return task;
}

static void run_task(void *data)
{
    const RedactionTask *task = data;
    FOR_EACH_VALUE(CommandRecord, record, task->records) {
        if (!record->command) {
            if (task->may_block && record->tid)
                redactor_read_title(task->redactor, record->tid);
            continue;
        }
        g_autoptr(PathView) view = task->may_block ? path_view_open(record->tid) : nullptr;
        const PathLookup *lookup = view ? &(PathLookup){path_view_has_path, view} : nullptr;
        g_auto(GStrv) command = record->command;
        g_auto(GStrv) environment = record->environment;
        record->command = redact_command(task->redactor, command, record->executable, lookup);
        record->environment = redact_environment(task->redactor, environment, lookup);
    }
}

/* `name` has TASK_NAME_SIZE bytes. */
static void redact_thread_name(const Process *process, char *name)
{
    if (g_str_equal(name, process->stat.comm))
        g_strlcpy(name, process->stat.name, TASK_NAME_SIZE);
    else
        proc_redact_name(process->tid, worker_redactor, name);
}

static void redact_process_names(Process *process, bool has_title)
{
    if (process->stat.is_kernel_thread)
        return;
    const Redactor *title_redactor = has_title ? worker_redactor : nullptr;
    redact_title_prefix(process->tid, title_redactor, process->stat.name);
    FOR_EACH(Thread, thread, process->threads) {
        redact_thread_name(process, thread->last.name);
        FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
            if (*waker->name)
                redact_thread_name(process, waker->name);
    }
}

static void redact_awaited_paths(Thread *thread)
{
    char *polled_path = thread->last.activity.path;
    g_autofree char *redacted_path = redact_text(worker_redactor, polled_path, TEXT_PATH);
    g_strlcpy(polled_path, redacted_path, sizeof(thread->last.activity.path));
    const char *awaited_path = wait_get_descriptors(&thread->wait)->path;
    if (awaited_path && *awaited_path == '/') {
        g_autofree char *path = redact_text(worker_redactor, awaited_path, TEXT_PATH);
        thread->wait.descriptors.path = g_intern_string(path);
    }
}

void secrets_redact_snapshot(CaptureSession *session)
{
    Snapshot *snapshot = &session->snapshot;
    g_autoptr(GPtrArray) relatives = list_relatives(snapshot);
    RedactionTask *task = create_task(session, relatives, true);
    if (!timed_task_run(READ_TIMEOUT_SECONDS, run_task, task)) {
        snapshot_add_gap(snapshot, "paths in the command", "checking them timed out");
        run_task(task = create_task(session, relatives, false));
    }
    g_clear_pointer(&worker_redactor, redactor_free);
    worker_redactor = task->redactor;
    CommandRecord *record = &g_array_index(task->records, CommandRecord, 0);
    FOR_EACH(Process, process, snapshot->processes) {
        redact_process_names(process, !process->is_private && process->command);
        FOR_EACH(Thread, thread, process->threads)
            redact_awaited_paths(thread);
        g_strfreev(process->command);
        g_strfreev(process->environment);
        process->command = g_steal_pointer(&record->command);
        process->environment = g_steal_pointer(&record->environment);
        record++;
    }
    FOR_EACH(Relative, relative, relatives)
        redact_title_prefix(
            relative->pid,
            task->may_block && may_read_title(session, relative->pid) ? worker_redactor : nullptr,
            relative->name);
    g_array_unref(task->records);
    g_free(task);
}

void secrets_redact_names(Process *process)
{
    /* The title can be read without blocking if the memory map just was. */
    g_auto(GStrv) command = process->maps ? proc_read_strings(process->tid, "cmdline") : nullptr;
    g_autoptr(Redactor) previous = worker_redactor;
    worker_redactor = redactor_new();
    g_strfreev(redact_command(worker_redactor, command, process->exe, nullptr));
    redact_process_names(process, command && *command);
}
