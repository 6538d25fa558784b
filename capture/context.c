#include "capture/context.h"

#include <sys/utsname.h>

#include "capture/connections.h"
#include "capture/driver/state.h"
#include "capture/kernel-stacks.h"
#include "capture/secrets.h"
#include "capture/target-reader.h"
#include "capture/waits/descriptors.h"
#include "capture/waits/waits.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/pids.h"
#include "lib/gpu/inventory.h"
#include "lib/model/activity.h"
#include "lib/model/libraries.h"
#include "lib/procfs/kernel-threads.h"
#include "lib/procfs/proc.h"

enum {
    MAX_RELATIVES = 256
};

static constexpr double WAITER_SEARCH_SECONDS = 0.15;
static constexpr double INVENTORY_SECONDS = 0.6;

static bool name_relative(pid_t pid, Relative *relative, ProcStat *stat)
{
    if (pid <= 0 || !proc_read_stat(pid, stat))
        return false;
    *relative = (Relative){.pid = pid,
                           .has_exited = stat->state == 'Z' && stat->thread_count == 1,
                           .status = stat->exit_status};
    g_strlcpy(relative->name, stat->name, sizeof(relative->name));
    return true;
}

/* Returns its parent. */
static pid_t add_relative(GArray **relatives, pid_t pid)
{
    Relative relative;
    ProcStat stat;
    *relatives = *relatives ?: g_array_new(FALSE, FALSE, sizeof(Relative));
    if ((*relatives)->len >= MAX_RELATIVES || !name_relative(pid, &relative, &stat))
        return 0;
    g_array_append_val(*relatives, relative);
    return stat.parent;
}

static void name_relatives(Process *process)
{
    for (pid_t pid = process->stat.parent; pid > 0;)
        pid = add_relative(&process->parents, pid);
    g_autoptr(GArray) children = proc_children(process->pid);
    FOR_EACH_VALUE(pid_t, child, children)
        add_relative(&process->children, *child);
    ProcStat stat;
    (void)name_relative((pid_t)proc_field_number(process->status, "TracerPid", 10),
                        &process->tracer, &stat);
    process->user = user_name((uid_t)proc_field_number(process->status, "Uid", 10));
}

/* The clients of the subject if it is a display server, or of the server that it has grabbed. */
typedef struct {
    const Process *server; /* May be NULL. */
    GArray *unanswered;    /* Pids of those with unread requests; may be NULL. */
} DisplayClients;

static bool thread_waits_on(const Thread *thread, const Process *subject,
                            const DisplayClients *clients)
{
    const Wait *wait = &thread->wait;
    if (clients->server && pids_contain(clients->unanswered, thread->process->pid))
        return activity_awaits_server(thread, clients->server->pid, true);
    /* A server that is grabbed, or still serves, holds up no client without a request. */
    if (clients->server == subject && wait_get_descriptors(wait)->socket)
        return activity_is_server_unavailable(subject) &&
               activity_awaits_server(thread, subject->pid, false);
    /* A wait for any of several children ends with whichever is first. */
    bool has_others = wait->kind == WAIT_CHILD && wait->peers && wait->peers->len > 1;
    return pids_contain(wait->peers, subject->pid) && !has_others &&
           (wait->is_demanding || wait_get_descriptors(wait)->is_exclusive);
}

static bool waits_on(CaptureSession *session, pid_t pid, const Process *subject,
                     const DisplayClients *clients, double deadline)
{
    Snapshot scratch;
    snapshot_init(&scratch);
    Target *target = monotonic_seconds() < deadline && session_may_inspect(session, pid)
                         ? target_open(&scratch, session->probes, pid, nullptr)
                         : nullptr;
    /* Of a process that is not read, its unread requests are all that is known. */
    bool waits = (!target || target->process->is_private) && pids_contain(clients->unanswered, pid);
    for (guint i = 0; target && !waits && i < target->process->threads->len; i++) {
        Thread *thread = target->process->threads->pdata[i];
        if (thread_is_asleep(&thread->last))
            wait_read(session->holders, target, &thread->last, &thread->wait);
        waits = thread_waits_on(thread, subject, clients);
    }
    if (target)
        target_free(target);
    snapshot_clear(&scratch);
    return waits;
}

static DisplayClients add_display_clients(CaptureSession *session, const Process *subject,
                                          GArray **candidates)
{
    DisplayClients clients = {};
    FOR_EACH(Process, server, session->snapshot.processes) {
        const Connection *grab = process_grab_holder(server);
        if (!(server == subject && server->connections) && !(grab && grab->pid == subject->pid))
            continue;
        clients.server = server;
        connections_read(session->holders, server, true);
        FOR_EACH_VALUE(Connection, connection, server->connections) {
            pids_add(candidates, connection->pid);
            if (connection->has_request && (grab || activity_is_server_unavailable(server)))
                pids_add(&clients.unanswered, connection->pid);
        }
    }
    return clients;
}

static void add_far_ends(CaptureSession *session, const Process *subject, GArray **candidates)
{
    FOR_EACH_VALUE(Descriptor, file, subject->descriptors) {
        const UnixSocket *socket =
            holders_unix_socket(session->holders, subject->tid, descriptor_inode(file, "socket"));
        const GArray *holders =
            socket && socket->peer           ? holders_of_socket(session->holders, socket->peer)
            : descriptor_inode(file, "pipe") ? holders_of(session->holders, file->target)
                                             : nullptr;
        FOR_EACH_VALUE(Holder, holder, holders)
            pids_add(candidates, holder->pid);
    }
}

static void find_waiters(CaptureSession *session, Process *subject)
{
    g_autoptr(GArray) candidates = file_lock_waiters(subject);
    DisplayClients clients = add_display_clients(session, subject, &candidates);
    pids_add(&candidates, subject->stat.parent);
    /* Searching every process's descriptors is too slow for a dump that may find no hang. */
    if (session->request->task != TASK_DUMP)
        add_far_ends(session, subject, &candidates);
    pids_add(&candidates, session->request->pid);
    double due = monotonic_seconds() + WAITER_SEARCH_SECONDS;
    FOR_EACH_VALUE(pid_t, pid, candidates)
        if (*pid != subject->pid && waits_on(session, *pid, subject, &clients, due))
            add_relative(&subject->waiters, *pid);
    g_clear_pointer(&clients.unanswered, g_array_unref);
}

static bool is_held_in_gpu_driver(pid_t pid)
{
    g_autoptr(GArray) tids = read_numbered_entries("/proc/%d/task", pid);
    FOR_EACH_VALUE(pid_t, tid, tids)
        if (task_is_held_in_gpu_driver(*tid))
            return true;
    return false;
}

/* One wedged driver makes one bundle, so that names all who are stuck in it. */
static void add_also_stuck(const CaptureSession *session, Process *subject)
{
    bool is_in_driver = false;
    FOR_EACH(Thread, thread, subject->threads)
        is_in_driver = is_in_driver || kernel_stack_is_in_gpu_driver(thread->kernel_frames);
    g_autoptr(GArray) pids = is_in_driver ? read_numbered_entries("/proc") : nullptr;
    FOR_EACH_VALUE(pid_t, pid, pids)
        if (!snapshot_find(&session->snapshot, *pid) && session_may_inspect(session, *pid) &&
            is_held_in_gpu_driver(*pid))
            add_relative(&subject->also_stuck, *pid);
}

static void list_platforms(Snapshot *snapshot, const Process *subject)
{
    /* Starting a driver that is wedged would only add one more victim. */
    FOR_EACH(Thread, thread, subject->threads)
        if (thread->last.state == 'D')
            return;
    FOR_EACH(char, api, subject->traits->apis) {
        if (!g_str_equal(api, "OpenCL") && !g_str_equal(api, "Vulkan"))
            continue;
        g_autoptr(json_t) answer = inventory_recall(api, INVENTORY_SECONDS);
        json_array_extend(snapshot->platforms, json_object_get(answer, "platforms"));
        if (json_object_get(answer, "error"))
            snapshot_add_gap(snapshot, "platforms and devices", "%s: %s", api,
                             json_get_text(answer, "error", "?"));
    }
}

static void read_system_info(Snapshot *snapshot)
{
    struct utsname system = {};
    (void)uname(&system);
    snapshot->system =
        (SystemInfo){g_intern_string(system.release), g_intern_string(system.machine),
                     g_intern_string(system.nodename)};
    snapshot->time_us = g_get_real_time();
}

void context_gather(CaptureSession *session)
{
    FOR_EACH(Process, process, session->snapshot.processes) {
        name_relatives(process);
        if (!process->is_private)
            kernel_stacks_read(&session->snapshot, process, true);
    }
    find_waiters(session, snapshot_get_subject(&session->snapshot));
    add_also_stuck(session, snapshot_get_subject(&session->snapshot));
    driver_state_gather(&session->snapshot, snapshot_get_subject(&session->snapshot),
                        session->request->reader);
    list_platforms(&session->snapshot, snapshot_get_subject(&session->snapshot));
    secrets_redact_snapshot(session);
    read_system_info(&session->snapshot);
}
