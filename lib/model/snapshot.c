#include "lib/model/snapshot.h"

#include "lib/base/each.h"

static void thread_free(void *item)
{
    Thread *thread = item;
    g_clear_pointer(&thread->history.wakers, g_array_unref);
    wait_clear(&thread->wait);
    stack_clear(&thread->stack);
    stack_clear(&thread->earlier_stack);
    g_clear_pointer(&thread->samples, g_array_unref);
    g_clear_pointer(&thread->hot_spots, g_array_unref);
    g_clear_pointer(&thread->kernel_frames, g_ptr_array_unref);
    g_free(thread);
}

static void process_free(void *item)
{
    Process *process = item;
    g_free(process->status);
    g_free(process->user);
    json_decref(process->job);
    g_free(process->exe);
    g_free(process->agent_state);
    g_clear_pointer(&process->sites, g_hash_table_unref);
    g_clear_pointer(&process->fences, g_array_unref);
    g_strfreev(process->command);
    g_strfreev(process->environment);
    g_strfreev(process->preloads);
    maps_free(process->maps);
    client_traits_free(process->traits);
    g_ptr_array_unref(process->threads);
    g_clear_pointer(&process->descriptors, g_array_unref);
    g_clear_pointer(&process->children, g_array_unref);
    g_clear_pointer(&process->parents, g_array_unref);
    g_clear_pointer(&process->memory.changes, g_array_unref);
    g_clear_pointer(&process->connections, g_array_unref);
    g_clear_pointer(&process->bus_call.clients, g_array_unref);
    g_clear_pointer(&process->also_stuck, g_array_unref);
    g_clear_pointer(&process->waiters, g_array_unref);
    g_free(process);
}

void driver_file_clear(void *file)
{
    GString *contents = ((DriverFile *)file)->contents;
    if (contents)
        g_string_free(contents, TRUE);
}

void snapshot_init_processes(Snapshot *snapshot)
{
    snapshot->processes = g_ptr_array_new_with_free_func(process_free);
    snapshot->processes_by_pid = g_hash_table_new(nullptr, nullptr);
}

void snapshot_init(Snapshot *snapshot)
{
    *snapshot = (Snapshot){
        .platforms = json_array(),
        .gaps = g_array_new(FALSE, FALSE, sizeof(Gap)),
        .files = g_array_new(FALSE, FALSE, sizeof(DriverFile)),
        .events = g_array_new(FALSE, FALSE, sizeof(LoggedEvent)),
        .stuck_reads = g_ptr_array_new(),
    };
    snapshot_init_processes(snapshot);
    g_array_set_clear_func(snapshot->files, driver_file_clear);
}

void snapshot_clear(Snapshot *snapshot)
{
    g_clear_pointer(&snapshot->processes, g_ptr_array_unref);
    g_clear_pointer(&snapshot->processes_by_pid, g_hash_table_unref);
    g_clear_pointer(&snapshot->locations, g_ptr_array_unref);
    g_clear_pointer(&snapshot->platforms, json_release);
    g_clear_pointer(&snapshot->history, json_release);
    g_clear_pointer(&snapshot->files, g_array_unref);
    g_clear_pointer(&snapshot->events, g_array_unref);
    g_clear_pointer(&snapshot->stuck_reads, g_ptr_array_unref);
    g_clear_pointer(&snapshot->gaps, g_array_unref);
}

Process *snapshot_add_process(Snapshot *snapshot, pid_t pid)
{
    Process *process = g_new0(Process, 1);
    process->pid = process->tid = pid;
    process->threads = g_ptr_array_new_with_free_func(thread_free);
    g_ptr_array_add(snapshot->processes, process);
    g_hash_table_insert(snapshot->processes_by_pid, GINT_TO_POINTER(pid), process);
    return process;
}

void snapshot_remove_process(Snapshot *snapshot, Process *removed)
{
    g_hash_table_remove(snapshot->processes_by_pid, GINT_TO_POINTER(removed->pid));
    g_ptr_array_remove(snapshot->processes, removed);
    snapshot->thread_count = 0;
    FOR_EACH(Process, process, snapshot->processes)
        FOR_EACH(Thread, thread, process->threads)
            thread->index = snapshot->thread_count++;
}

Thread *snapshot_add_thread(Snapshot *snapshot, Process *process, const ThreadState *state)
{
    Thread *thread = g_new0(Thread, 1);
    thread->process = process;
    thread->tid = thread->inner_tid = state->tid;
    thread->index = snapshot->thread_count++;
    thread->first = thread->last = *state;
    wait_clear(&thread->wait);
    g_ptr_array_add(process->threads, thread);
    return thread;
}

void snapshot_add_gap(Snapshot *snapshot, const char *what, const char *why, ...)
{
    va_list args;
    va_start(args, why);
    g_autofree char *reason = g_strdup_vprintf(why, args);
    va_end(args);
    Gap added = {g_intern_string(what), g_intern_string(reason)};
    FOR_EACH_VALUE(Gap, gap, snapshot->gaps)
        if (gap->what == added.what && gap->why == added.why)
            return;
    g_array_append_val(snapshot->gaps, added);
}

void snapshot_add_file(Snapshot *snapshot, const char *name, GString *contents)
{
    if (contents->len > 0)
        g_array_append_val(snapshot->files, ((DriverFile){g_intern_string(name), contents}));
    else
        g_string_free(contents, TRUE);
}

DeviceState snapshot_device_state(const Snapshot *snapshot, const Process *process)
{
    return snapshot->fault ? DEVICE_FAULTED : process->reported_state ?: process->device_state;
}

Process *snapshot_find(const Snapshot *snapshot, pid_t pid)
{
    return g_hash_table_lookup(snapshot->processes_by_pid, GINT_TO_POINTER(pid));
}

Process *snapshot_get_subject(const Snapshot *snapshot)
{
    return snapshot_find(snapshot, snapshot->subject_pid) ?: snapshot->processes->pdata[0];
}

void process_conceal(Process *process)
{
    g_clear_pointer(&process->descriptors, g_array_unref);
    process->failed_child = (FailedChild){};
    FOR_EACH(Thread, thread, process->threads) {
        thread->first.activity = thread->last.activity = (struct thread_activity){};
        thread->last.call = (SystemCall){.number = -1};
        g_clear_pointer(&thread->history.wakers, g_array_unref);
        GArray *peers = thread->wait.peers;
        thread->wait = wait_copy_concealed(&thread->wait);
        thread->wait.peers = peers;
    }
}

Thread *process_main_thread(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (!thread_has_exited(&thread->last))
            return thread;
    return process->threads->pdata[0];
}

Thread *process_find_thread(const Process *process, pid_t tid)
{
    FOR_EACH(Thread, thread, process->threads)
        if (thread->tid == tid)
            return thread;
    return nullptr;
}

Thread *process_find_inner(const Process *process, pid_t inner_tid)
{
    FOR_EACH(Thread, thread, process->threads)
        if (thread->inner_tid == inner_tid && !thread_has_exited(&thread->first))
            return thread;
    return nullptr;
}

const Connection *process_grab_holder(const Process *server)
{
    const Connection *heard = nullptr;
    unsigned muted = 0;
    bool has_waiter = false;
    FOR_EACH_VALUE(Connection, connection, server->connections) {
        if (!connection->is_muted && heard)
            return nullptr;
        heard = connection->is_muted ? heard : connection;
        muted += connection->is_muted;
        has_waiter = has_waiter || (connection->is_muted && connection->has_request);
    }
    /* A single quiet client may have asked to be ignored, as XSyncAwait does. */
    return has_waiter || muted > 1 ? heard : nullptr;
}

json_t *snapshot_parse_nvml(const Snapshot *snapshot)
{
    FOR_EACH_VALUE(DriverFile, file, snapshot->files)
        if (g_str_equal(file->name, NVML_FILE))
            return json_loadb(file->contents->str, file->contents->len, 0, nullptr);
    return nullptr;
}
