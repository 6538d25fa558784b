#include "capture/private-peers.h"

#include <string.h>

#include "capture/connections.h"
#include "capture/isolation.h"
#include "capture/peer-summary.h"
#include "capture/window.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/procfs/proc.h"

typedef struct {
    pid_t pid;
    bool identify;
} Query;

/* The first byte of a reply. */
typedef enum : uint8_t {
    REPLY_SUMMARY,
    REPLY_EXITED,
    REPLY_ERROR, /* A message follows. */
} ReplyKind;

static struct {
    const Request *request;
    const CaptureAdvisor *advisor;
    Probes *probes;
    IsolatedProcess reader;
    pid_t changed_pid;
    CaptureSession session; /* Only in the isolated process. */
} state;

void private_peers_init(const Request *request, const CaptureAdvisor *advisor, Probes *probes)
{
    state.request = request;
    state.advisor = advisor;
    state.probes = probes;
    /* Without privileges, the kernel decides. */
    isolation_set_enabled(geteuid() == 0 && request->reader != 0);
}

void private_peers_clear(void)
{
    isolation_stop(&state.reader);
}

bool private_peers_is_private(const Process *process)
{
    if (!isolation_is_enabled() || process->stat.is_kernel_thread)
        return false;
    uid_t reader = state.request->reader;
    return reader != process->owner || reader != proc_owner(process->pid) ||
           !proc_is_alive(process->pid, process->stat.start_ticks);
}

bool private_peers_recheck(const Process *process)
{
    if (!private_peers_is_private(process))
        return false;
    /* The kernel also gives root the files of a process that has released its memory to exit. */
    g_autofree char *status = read_file("/proc/%d/status", proc_live_thread(process->pid));
    if (proc_field(status, "VmSize"))
        state.changed_pid = process->pid;
    return true;
}

bool private_peers_check_owners(GError **error)
{
    return !state.changed_pid || fail(error, "pid %d has changed its owner", state.changed_pid);
}

bool private_peers_is_summary(const Process *process)
{
    return process->is_private && isolation_is_enabled();
}

/* These run in the isolated process. */

static Target *find_target(pid_t pid)
{
    FOR_EACH(Target, target, state.session.targets)
        if (target->process->pid == pid)
            return target;
    return nullptr;
}

static void write_reply(GByteArray *reply, const Target *target, const GError *error,
                        const bool *working_threads)
{
    ReplyKind kind = error && !error_is_exit(error) ? REPLY_ERROR
                     : target                       ? REPLY_SUMMARY
                                                    : REPLY_EXITED;
    g_byte_array_append(reply, &kind, sizeof(kind));
    if (kind == REPLY_ERROR)
        g_byte_array_append(reply, (const uint8_t *)error->message, strlen(error->message) + 1);
    if (kind == REPLY_SUMMARY)
        peer_summary_write(reply, target->process, working_threads);
}

static void serve_open(const void *arguments, GByteArray *reply)
{
    pid_t pid = ((const Query *)arguments)->pid;
    g_autoptr(GError) error = nullptr;
    if (!state.session.request)
        session_init(&state.session, state.request, state.advisor, state.probes);
    Target *target = find_target(pid);
    if (!target && (target = session_add_target(&state.session, pid, &error))) {
        target->process->is_private = true;
        session_read_waits(&state.session, target);
    }
    write_reply(reply, target, error, nullptr);
}

static void serve_connections(const void *arguments, GByteArray *reply)
{
    const Query *query = arguments;
    Target *target = state.session.request ? find_target(query->pid) : nullptr;
    if (target)
        connections_read(state.session.holders, target->process, query->identify);
    const GArray *connections = target ? target->process->connections : nullptr;
    if (connections)
        g_byte_array_append(reply, (const uint8_t *)connections->data,
                            connections->len * sizeof(Connection));
}

/* `arguments` is a list of pids that ends with 0. */
static void serve_watch(const void *arguments, GByteArray *reply)
{
    FOR_EACH(Process, process, state.session.snapshot.processes)
        session_start_counting(&state.session, process);
    window_watch(&state.session);
    g_autofree bool *working_threads = state.advisor->find_working_threads(&state.session.snapshot);
    for (const pid_t *pid = arguments; *pid; pid++) {
        const Target *target = find_target(*pid);
        write_reply(reply, target, target->read_failure, working_threads);
    }
}

/* These run in the worker. */

/* `*cursor` is NULL if the isolated process has failed. */
static bool read_reply(const uint8_t **cursor, Snapshot *snapshot, Process *process, GError **error)
{
    if (!*cursor)
        return fail(error, "%s", state.reader.failure->message);
    ReplyKind kind = *(*cursor)++;
    if (kind == REPLY_EXITED)
        return fail_exited(error, process->pid);
    if (kind == REPLY_ERROR) {
        const char *message = (const char *)*cursor;
        *cursor += strlen(message) + 1;
        return fail(error, "%s", message);
    }
    *cursor = peer_summary_read(*cursor, snapshot, process);
    return true;
}

bool private_peers_open(Snapshot *snapshot, Process *process, GError **error)
{
    const Query query = {.pid = process->pid};
    g_autoptr(GByteArray) reply = isolation_call(&state.reader, serve_open, &query, sizeof(query));
    const uint8_t *cursor = reply ? reply->data : nullptr;
    return read_reply(&cursor, snapshot, process, error);
}

void private_peers_read_connections(Process *server, bool identify)
{
    const Query query = {server->pid, identify};
    g_autoptr(GByteArray) reply =
        isolation_call(&state.reader, serve_connections, &query, sizeof(query));
    if (reply && server->connections)
        g_array_append_vals(g_array_set_size(server->connections, 0), reply->data,
                            reply->len / sizeof(Connection));
}

bool private_peers_start_watch(const CaptureSession *session)
{
    g_autoptr(GArray) pids = g_array_new(TRUE, FALSE, sizeof(pid_t));
    FOR_EACH(Process, process, session->snapshot.processes)
        if (private_peers_is_summary(process))
            g_array_append_val(pids, process->pid);
    if (pids->len > 0)
        isolation_send(&state.reader, serve_watch, pids->data, (pids->len + 1) * sizeof(pid_t));
    return pids->len > 0;
}

void private_peers_finish_watch(CaptureSession *session)
{
    g_autoptr(GByteArray) reply = isolation_receive(&state.reader, session->request->window);
    const uint8_t *cursor = reply ? reply->data : nullptr;
    FOR_EACH(Target, target, session->targets)
        if (private_peers_is_summary(target->process))
            (void)read_reply(&cursor, &session->snapshot, target->process, &target->read_failure);
}
