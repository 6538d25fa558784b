#include "capture/target-reader.h"

#include <errno.h>
#include <string.h>

#include "capture/private-peers.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/paths.h"
#include "lib/base/timed-task.h"
#include "lib/gpu/client-traits.h"
#include "lib/procfs/access.h"
#include "lib/procfs/agent-reader.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/job-info.h"
#include "lib/procfs/proc.h"

static constexpr double STEP_SECONDS = 0.7;

/* All that needs the process's memory map lock. */
typedef struct {
    pid_t tid;
    GArray *descriptors; /* NULL if only the memory and its map are wanted. */
    int memory_fd;
    int refusal;
    Maps *maps;
    ClientTraits *traits;
    GStrv command, environment;
} Layout;

static void read_layout(void *data)
{
    Layout *layout = data;
    layout->memory_fd = access_memory(layout->tid);
    layout->refusal = layout->memory_fd < 0 ? errno : 0;
    layout->maps = maps_read(layout->tid);
    if (!layout->descriptors)
        return;
    layout->traits = client_traits_read(layout->tid, layout->maps, layout->descriptors);
    layout->command = proc_read_strings(layout->tid, "cmdline");
    layout->environment = proc_read_strings(layout->tid, "environ");
}

static GStrv preloads_in(GStrv environment)
{
    static const char *const variables[] = {"LD_PRELOAD", "LD_AUDIT", "OPENCL_LAYERS",
                                            "VK_INSTANCE_LAYERS", "CUDA_INJECTION64_PATH"};
    g_autoptr(GStrvBuilder) preloads = g_strv_builder_new();
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        g_auto(GStrv) names =
            g_strsplit_set(g_environ_getenv(environment, variables[i]) ?: "", ": ", -1);
        for (char **name = names; *name; name++)
            if (**name && !g_str_has_suffix(*name, AGENT_LIBRARY))
                g_strv_builder_add(preloads, *name);
    }
    return g_strv_builder_end(preloads);
}

static bool fail_refused(const Process *process, GError **error)
{
    g_autofree char *owner = user_name(process->owner);
    if (process->owner != geteuid() && proc_field_number(process->status, "Uid", 10) == geteuid())
        return fail(error,
                    "no permission to read %s (pid %d), which is set-id, non-dumpable or has "
                    "capabilities; use sudo",
                    process->stat.name, process->pid);
    if (process->owner != geteuid())
        return fail(error, "no permission to read %s (pid %d), which is %s's; use sudo",
                    process->stat.name, process->pid, owner);
    return fail(error,
                "no permission to read %s (pid %d): kernel.yama.ptrace_scope or a security "
                "module forbids it; use sudo, or start hangwatchd",
                process->stat.name, process->pid);
}

static void take_job_info(Target *target, GStrv environment)
{
    g_autofree char *cgroups = read_file("/proc/%d/cgroup", target->process->tid);
    target->process->job = job_info_new(environment, cgroups);
    /* Launchers hand out ranks at exec, so this one's is its parent's. */
    if (target->process->stat.forked_without_exec && json_object_get(target->process->job, "rank"))
        json_object_set_new(target->process->job, "forked", json_true());
}

static void take_context(Target *target, const Layout *layout)
{
    Process *process = target->process;
    GStrv environment = process->environment = layout->environment;
    g_array_unref(layout->descriptors);
    process->traits = layout->traits;
    process->command = layout->command;
    process->preloads = preloads_in(environment);
    take_job_info(target, environment);
}

/* Takes `layout`. */
static bool take_layout(Target *target, Layout *layout, GError **error)
{
    g_autofree Layout *taken = layout;
    Process *process = target->process;
    target->memory = (Memory){taken->memory_fd, process->maps = taken->maps};
    if (taken->descriptors)
        take_context(target, taken);
    return process->stat.is_kernel_thread ||
           (taken->refusal != EACCES && taken->refusal != EPERM) || fail_refused(process, error);
}

static void do_without_layout(Target *target, Snapshot *snapshot)
{
    Process *process = target->process;
    snapshot_add_gap(snapshot, "user stacks", "the memory map of pid %d is locked", process->pid);
    if (process->descriptors)
        process->traits = client_traits_read(process->tid, nullptr, process->descriptors);
    take_job_info(target, nullptr);
}

static char *executable_path(pid_t tid)
{
    char *path = read_link("/proc/%d/exe", tid);
    if (path && g_str_has_suffix(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    return path;
}

static bool add_threads(Snapshot *snapshot, Process *process, const Probes *probes, GError **error)
{
    g_autoptr(GArray) states = probes_read_threads(probes, process->pid, error);
    bool has_own_ids = proc_inner_id(process->status) != process->tid;
    FOR_EACH_VALUE(ThreadState, state, states) {
        Thread *thread = snapshot_add_thread(snapshot, process, state);
        g_autofree char *status = has_own_ids ? read_file("/proc/%d/status", state->tid) : nullptr;
        if (status)
            thread->inner_tid = proc_inner_id(status);
    }
    return states != nullptr;
}

static bool read_process(Target *target, Snapshot *snapshot, const Probes *probes, GError **error)
{
    Process *process = target->process;
    pid_t pid = process->pid;
    if (!proc_read_stat(pid, &process->stat))
        return fail_for_task(error, pid, "read of /proc/PID/stat");
    process->tid = proc_live_thread(pid);
    if (!(process->status = read_file("/proc/%d/status", process->tid)))
        return fail_for_task(error, pid, "read of /proc/PID/status");
    process->owner = proc_owner(pid);
    process->is_private = private_peers_is_private(process);
    if (process->is_private)
        return private_peers_open(snapshot, process, error);
    process->exe = executable_path(process->tid);
    Layout *layout = g_new0(Layout, 1);
    layout->tid = process->tid;
    if (!snapshot->is_only_stacks) {
        process->is_frozen = proc_is_frozen(process->tid);
        process->descriptors = descriptors_read(process->tid);
        layout->descriptors = g_array_ref(process->descriptors);
    }
    TimedTask task = timed_task_start(STEP_SECONDS, read_layout, layout);
    g_autoptr(GError) failure = nullptr;
    bool has_threads = add_threads(snapshot, process, probes, &failure);
    if (!timed_task_finish(task))
        do_without_layout(target, snapshot);
    else if (!take_layout(target, layout, error))
        return false;
    (void)private_peers_recheck(process);
    return has_threads || fail_with(error, &failure);
}

Target *target_open(Snapshot *snapshot, const Probes *probes, pid_t pid, GError **error)
{
    Target *target = g_new(Target, 1);
    *target = (Target){snapshot_add_process(snapshot, pid), .memory.fd = -1, .root = -1};
    if (read_process(target, snapshot, probes, error))
        return target;
    snapshot_remove_process(snapshot, target->process);
    target->process = nullptr;
    target_free(target);
    return nullptr;
}

void target_free(void *target)
{
    target_close_handles(target);
    g_clear_error(&((Target *)target)->read_failure);
    g_free(target);
}

static void record_failure(Target *target, GError **error)
{
    if (*error && !error_is_exit(*error) && !target->read_failure)
        target->read_failure = g_steal_pointer(error);
}

bool target_read_thread(Target *target, const Probes *probes, pid_t tid, ThreadState *state)
{
    g_autoptr(GError) error = nullptr;
    bool is_read = probes_read_thread(probes, target->process->pid, tid, state, &error);
    record_failure(target, &error);
    return is_read;
}

GArray *target_read_states(Target *target, const Probes *probes)
{
    g_autoptr(GError) error = nullptr;
    GArray *states = probes_read_threads(probes, target->process->pid, &error);
    record_failure(target, &error);
    return states;
}

bool target_read_threads(Target *target, const Probes *probes)
{
    Process *process = target->process;
    g_autoptr(GArray) states = target_read_states(target, probes);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_VALUE(ThreadState, state, states)
        g_hash_table_insert(by_tid, GINT_TO_POINTER(state->tid), state);
    bool are_the_same = g_hash_table_size(by_tid) == process->threads->len;
    FOR_EACH(Thread, thread, process->threads) {
        const ThreadState *state = g_hash_table_lookup(by_tid, GINT_TO_POINTER(thread->tid));
        bool had_path = thread->last.activity.path_calls != thread->first.activity.path_calls;
        if (state && had_path && !g_str_equal(state->activity.path, thread->last.activity.path))
            thread->tried_many_paths = true;
        if (state)
            thread->last = *state;
        else
            thread->last.state = 'X';
        are_the_same = are_the_same && state;
    }
    return are_the_same;
}

void target_read_agent_state(Target *target)
{
    Process *process = target->process;
    g_clear_pointer(&process->agent_state, g_free);
    for (size_t i = 0;
         process->maps && !process->is_private && !process->agent_state && i < process->maps->count;
         i++)
        if (memory_is_agent_state(&process->maps->items[i]))
            process->agent_state =
                agent_state_read(target->memory.fd, process->maps->items[i].start);
}
