#include "capture/isolation.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/base/child.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/ipc/worker.h"

static constexpr double REPLY_TIMEOUT_SECONDS = 5;
static constexpr double REAP_TIMEOUT_SECONDS = 1;

static bool is_isolating;
static bool is_isolated_child;
static GSList *started_processes;

bool isolation_is_enabled(void)
{
    return is_isolating && !is_isolated_child;
}

void isolation_set_enabled(bool is_enabled)
{
    is_isolating = is_enabled;
}

static bool send_all(int socket, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(send(socket, (const char *)bytes + done, size - done, MSG_NOSIGNAL));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static bool receive_all(int socket, void *bytes, size_t size, double deadline)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = fd_wait_readable(socket, deadline)
                            ? recv(socket, (char *)bytes + done, size - done, MSG_DONTWAIT)
                            : -1;
        if (count == 0)
            errno = ECONNRESET;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

static bool send_message(int socket, const void *bytes, size_t size)
{
    return send_all(socket, &size, sizeof(size)) && send_all(socket, bytes, size);
}

static GByteArray *receive_message(int socket, double deadline)
{
    size_t size = 0;
    if (!receive_all(socket, &size, sizeof(size), deadline))
        return nullptr;
    g_autoptr(GByteArray) bytes = g_byte_array_set_size(g_byte_array_new(), (guint)size);
    return receive_all(socket, bytes->data, size, deadline) ? g_steal_pointer(&bytes) : nullptr;
}

static int serve_calls(void *data)
{
    int socket = *(const int *)data;
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(WORKER_CHANNEL_FD);
    close(WORKER_OUTPUT_FD);
    isolation_close_sockets();
    is_isolated_child = true;
    for (IsolatedFunction *function;
         receive_all(socket, (void *)&function, sizeof(function), INFINITY);) {
        g_autoptr(GByteArray) arguments = receive_message(socket, INFINITY);
        g_autoptr(GByteArray) reply = g_byte_array_new();
        if (arguments)
            function(arguments->data, reply);
        (void)send_message(socket, reply->data, reply->len);
    }
    return 0;
}

static bool start_process(IsolatedProcess *process)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(&process->failure, "socketpair for the isolated reader failed");
    auto_fd int childs_end = ends[1];
    process->socket = ends[0];
    started_processes = g_slist_prepend(started_processes, process);
    process->pid = child_start_function(serve_calls, &childs_end);
    return process->pid > 0 || fail_errno(&process->failure, "fork of the isolated reader failed");
}

void isolation_send(IsolatedProcess *process, IsolatedFunction *function, const void *arguments,
                    size_t size)
{
    if (process->failure || (!process->pid && !start_process(process)))
        return;
    if (!send_all(process->socket, (const void *)&function, sizeof(function)) ||
        !send_message(process->socket, arguments, size))
        fail_errno(&process->failure, "send to the isolated reader failed");
}

GByteArray *isolation_receive(IsolatedProcess *process, double extra_seconds)
{
    if (process->failure)
        return nullptr;
    GByteArray *reply = receive_message(process->socket, monotonic_seconds() +
                                                             REPLY_TIMEOUT_SECONDS + extra_seconds);
    if (!reply)
        fail_errno(&process->failure, "recv from the isolated reader failed");
    return reply;
}

GByteArray *isolation_call(IsolatedProcess *process, IsolatedFunction *function,
                           const void *arguments, size_t size)
{
    if (isolation_is_enabled()) {
        isolation_send(process, function, arguments, size);
        return isolation_receive(process, 0);
    }
    GByteArray *reply = g_byte_array_new();
    function(arguments, reply);
    return reply;
}

GByteArray *isolation_call_once(IsolatedFunction *function, const void *arguments, size_t size)
{
    IsolatedProcess process = {};
    GByteArray *reply = isolation_call(&process, function, arguments, size);
    isolation_stop(&process);
    return reply;
}

void isolation_stop(IsolatedProcess *process)
{
    if (process->pid)
        close(process->socket);
    (void)child_kill(process->pid, REAP_TIMEOUT_SECONDS);
    started_processes = g_slist_remove(started_processes, process);
    g_clear_error(&process->failure);
    *process = (IsolatedProcess){};
}

void isolation_close_sockets(void)
{
    for (const GSList *link = started_processes; link; link = link->next)
        close(((const IsolatedProcess *)link->data)->socket);
}
