#include "capture/session.h"

#include "capture/connections.h"
#include "capture/display-client.h"
#include "capture/handlers.h"
#include "capture/kernel-stacks.h"
#include "capture/mapped-files.h"
#include "capture/private-peers.h"
#include "capture/stack-copies.h"
#include "capture/target-reader.h"
#include "capture/waits/bus-calls.h"
#include "capture/wake-history.h"
#include "capture/window.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/pids.h"
#include "lib/procfs/kernel-threads.h"
#include "lib/procfs/proc.h"

/* Any of them may be a bystander, and each is sampled. */
static constexpr unsigned MAX_FOLLOWED_BUS_CLIENTS = 6;

void session_init(CaptureSession *session, const Request *request, const CaptureAdvisor *advisor,
                  Probes *probes)
{
    *session = (CaptureSession){request, advisor, probes,
                                .targets = g_ptr_array_new_with_free_func(target_free),
                                .holders = holders_new()};
    private_peers_init(request, advisor, probes);
    snapshot_init(&session->snapshot);
    session->snapshot.is_screening = request->task == TASK_SCREEN;
    session->snapshot.subject_pid = request->subject;
    session->snapshot.history = json_incref(request->history);
    session->snapshot.fault = request->fault;
    session->snapshot.fault_names_it = request->fault_names_it;
    session->snapshot.stuck_seconds = request->stuck_seconds;
}

void session_clear(CaptureSession *session)
{
    private_peers_clear();
    g_clear_pointer(&session->holders, holders_free);
    g_clear_pointer(&session->unreadable_pids, g_array_unref);
    if (session->snapshot.is_still_in_use)
        return;
    g_clear_pointer(&session->targets, g_ptr_array_unref);
    snapshot_clear(&session->snapshot);
}

bool session_may_inspect(const CaptureSession *session, pid_t pid)
{
    pid_t under = session->request->under;
    /* The parent is only waiting for this capture, with a timeout that would prolong it. */
    return pid > 0 && pid != getpid() && pid != getppid() &&
           (!under || proc_is_descendant(pid, under));
}

/* During the capture, a process may have run a set-id program, or left its pid to another. */
static bool check_access_again(CaptureSession *session, GError **error)
{
    FOR_EACH(Target, target, session->targets) {
        Process *process = target->process;
        if (process->is_private || !private_peers_recheck(process))
            continue;
        if (process->pid == session->request->subject)
            return fail(error, "pid %d has exited, or has changed its owner", process->pid);
        /* It can no longer be asked who owned it last. */
        process->is_private = true;
        g_clear_pointer(&process->agent_state, g_free);
        FOR_EACH(Thread, thread, process->threads) {
            stack_clear(&thread->stack);
            g_clear_pointer(&thread->kernel_frames, g_ptr_array_unref);
        }
    }
    return private_peers_check_owners(error);
}

/* The diagnosis assumes that a peer which is not in the snapshot may yet act. */
static void record_unreadable_peer(CaptureSession *session, pid_t pid, const GError *error)
{
    g_autofree char *what = g_strdup_printf("the state of pid %d", pid);
    pids_add(&session->unreadable_pids, pid);
    if (!error_is_exit(error))
        snapshot_add_gap(&session->snapshot, what, "%s", error->message);
}

/* A thread that could not be read would be diagnosed as one that has exited. */
static bool remove_unreadable_targets(CaptureSession *session, GError **error)
{
    for (guint i = session->targets->len; i-- > 0;) {
        Target *target = session->targets->pdata[i];
        Process *process = target->process;
        if (!target->read_failure)
            continue;
        if (i == 0 || process->pid == session->request->subject)
            return fail_with(error, &target->read_failure);
        record_unreadable_peer(session, process->pid, target->read_failure);
        g_ptr_array_remove_index(session->targets, i);
        snapshot_remove_process(&session->snapshot, process);
    }
    return true;
}

Target *session_add_target(CaptureSession *session, pid_t pid, GError **error)
{
    Target *target = target_open(&session->snapshot, session->probes, pid, error);
    if (!target)
        return nullptr;
    target->process->has_served = pid == session->request->pid && session->request->has_served;
    g_ptr_array_add(session->targets, target);
    return target;
}

static Target *add_first_target(CaptureSession *session, GError **error)
{
    const Request *request = session->request;
    Target *target = session_add_target(session, request->pid, error);
    if (target && target->process->stat.start_ticks != request->start_ticks) {
        fail_exited(error, request->pid);
        return nullptr;
    }
    if (target && target->process->is_private && request->subject == request->pid) {
        fail(error, "pid %d has changed its owner", request->pid);
        return nullptr;
    }
    return target;
}

static void take_stacks(CaptureSession *session, Target *target)
{
    if (target->process->is_private) {
        snapshot_add_gap(&session->snapshot, "some stacks", "pid %d is another user's",
                         target->process->pid);
        return;
    }
    stack_copy_all(target, session->probes, session->advisor, &session->snapshot);
    kernel_stacks_read(&session->snapshot, target->process, false);
}

bool session_capture_stacks(CaptureSession *session, GError **error)
{
    session->snapshot.is_only_stacks = true;
    Target *target = add_first_target(session, error);
    if (!target)
        return false;
    Opening *opening = mapped_files_start(target);
    take_stacks(session, target);
    mapped_files_finish(opening, target, &session->snapshot);
    return check_access_again(session, error) && remove_unreadable_targets(session, error);
}

static void follow_to(CaptureSession *session, pid_t pid)
{
    g_autoptr(GError) error = nullptr;
    if (session->targets->len <= SUMMARY_MAX_OTHERS && !snapshot_find(&session->snapshot, pid) &&
        !pids_contain(session->unreadable_pids, pid) && session_may_inspect(session, pid) &&
        !session_add_target(session, pid, &error))
        record_unreadable_peer(session, pid, error);
}

static void follow_waits(CaptureSession *session, const Process *process, bool demanding)
{
    FOR_EACH(Thread, thread, process->threads)
        if (!thread->wait.is_open_ended && thread->wait.is_demanding == demanding)
            FOR_EACH_VALUE(pid_t, peer, thread->wait.peers)
                follow_to(session, *peer);
}

static void follow_bus_call(CaptureSession *session, const Target *target)
{
    bus_call_read(session, target);
    unsigned count = 0;
    FOR_EACH_VALUE(BusClient, client, target->process->bus_call.clients)
        if ((client->has_unread_call || client->ran_at_call || client->has_left_loop) &&
            count++ < MAX_FOLLOWED_BUS_CLIENTS)
            follow_to(session, client->pid);
}

/* A counter that nothing increments must not be read as zero calls. */
void session_start_counting(CaptureSession *session, Process *process)
{
    g_autoptr(GError) error = nullptr;
    const char *trace_failure =
        probes_get_trace_failure(session->probes) ?: session->request->probes_failure;
    if (!probes_watch(session->probes, process->pid, &error))
        snapshot_add_gap(&session->snapshot, "ioctl and signal counts", "%s", error->message);
    else if (session->probes && trace_failure)
        snapshot_add_gap(&session->snapshot, "system call counts", "%s", trace_failure);
    else
        process->counts_calls = session->probes != nullptr;
}

void session_read_waits(CaptureSession *session, Target *target)
{
    Process *process = target->process;
    if (private_peers_is_summary(process))
        return;
    handlers_read(&session->snapshot, process, session->probes);
    connections_read(session->holders, process, false);
    FOR_EACH(Thread, thread, process->threads)
        window_note_reading(session, target, thread);
}

/* The list of targets grows as the chain is followed. */
static void follow_chain(CaptureSession *session)
{
    for (guint i = 0; i < session->targets->len; i++) {
        Target *target = session->targets->pdata[i];
        Process *process = target->process;
        session_start_counting(session, process);
        session_read_waits(session, target);

        const Connection *grab = process_grab_holder(process);
        if (grab)
            follow_to(session, grab->pid);
        follow_waits(session, process, true);
        follow_bus_call(session, target);
        /* Whom an idle process listens to makes no difference. */
        if (!process_main_thread(process)->wait.is_open_ended)
            follow_waits(session, process, false);
    }
}

static void add_driver_threads(CaptureSession *session)
{
    const Process *first = session->snapshot.processes->pdata[0];
    bool is_wanted = session->request->suspects_driver ||
                     (!session->snapshot.is_screening && first->traits->devices->len > 0);
    g_autoptr(GArray) pids = is_wanted && geteuid() == 0 ? kernel_threads_list() : nullptr;
    FOR_EACH_VALUE(pid_t, pid, pids)
        if (session->targets->len <= SUMMARY_MAX_OTHERS &&
            !snapshot_find(&session->snapshot, *pid) && task_is_held_in_gpu_driver(*pid))
            (void)session_add_target(session, *pid, nullptr);
    session->snapshot.blames_driver_threads =
        session->request->suspects_driver || session->request->task == TASK_DUMP;
}

bool session_capture_all(CaptureSession *session, GError **error)
{
    const Target *first = add_first_target(session, error);
    if (!first)
        return false;
    if (!first->process->is_private)
        display_client_find_server(session->holders, first->process);
    if (first->process->has_unread_requests)
        follow_to(session, first->process->display_pid);
    follow_chain(session);
    add_driver_threads(session);
    g_autoptr(GPtrArray) openings = g_ptr_array_new();
    FOR_EACH(Target, target, session->targets)
        g_ptr_array_add(openings, mapped_files_start(target));
    window_watch(session);
    FOR_EACH(Target, target, session->targets)
        if (!target->process->is_private)
            wake_history_read(session, target->process);
    FOR_EACH(Target, target, session->targets) {
        take_stacks(session, target);
        if (process_grab_holder(target->process))
            connections_read(session->holders, target->process, false);
    }
    for (guint i = 0; i < openings->len; i++)
        mapped_files_finish(openings->pdata[i], session->targets->pdata[i], &session->snapshot);
    const GError *failure = holders_get_failure(session->holders);
    if (failure)
        snapshot_add_gap(&session->snapshot, "the peers of waits", "%s", failure->message);
    return check_access_again(session, error) && remove_unreadable_targets(session, error);
}
