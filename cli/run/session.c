#include "cli/run/session.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "cli/common/output.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/ipc/channel.h"
#include "lib/procfs/proc.h"

static constexpr double EXIT_TIMEOUT_SECONDS = 2;
static constexpr guint MAX_CONCURRENT_CAPTURES = 16;
static constexpr guint MAX_LOCATIONS = 4096;

void session_reap(Session *session)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        /* A stop here is one of our own ptrace samples. */
        if (WIFSTOPPED(status))
            continue;
        if (pid == session->daemon)
            session->daemon = 0;
        if (pid == session->signals.monitor_pid)
            session->signals.monitor_pid = 0;
        if (pid == session->command) {
            session->has_ended = true;
            session->status = status;
        }
    }
}

GArray *session_list_processes(const Session *session)
{
    g_autoptr(GArray) descendants = proc_descendants(getpid(), session->daemon);
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    FOR_EACH_VALUE(pid_t, pid, descendants)
        if (*pid != session->signals.monitor_pid && proc_live_thread(*pid))
            g_array_append_val(pids, *pid);
    return pids;
}

void session_print(GString *text, bool is_json)
{
    g_autoptr(GString) owned = text;
    FILE *stream = is_json ? stdout : stderr;
    (void)fputs(owned->str, stream);
    (void)fflush(stream);
}

static void print_hang(const Session *session, const json_t *message, int fd)
{
    bool is_json = session->arguments->json;
    g_autoptr(json_t) report =
        report_of_bundle(fd, json_get_text(message, "bundle", nullptr), nullptr);
    if (report)
        session_print(report_printed(report, fd, is_json), is_json);
    else
        complain("%s", json_get_text(message, "hang", ""));
    if (json_get_text(message, "error", nullptr))
        complain("no bundle was saved: %s", json_get_text(message, "error", nullptr));
}

static void record_location(Session *session, const json_t *message)
{
    pid_t pid = (pid_t)json_get_int(message, "pid");
    if (g_hash_table_size(session->locations) >= MAX_LOCATIONS)
        g_hash_table_remove_all(session->locations);
    g_hash_table_insert(session->locations, GINT_TO_POINTER(pid),
                        g_strdup(json_get_text(message, "location", "")));
}

/* Returns the message if it answers a request for a capture; else acts on it. */
static json_t *receive_message(Session *session, double timeout_seconds, int *fd)
{
    g_autoptr(json_t) message = channel_receive_with_fd(session->channel, timeout_seconds, fd);
    if (json_object_get(message, "captured"))
        return g_steal_pointer(&message);
    if (json_object_get(message, "hang")) {
        print_hang(session, message, *fd);
    } else if (json_object_get(message, "kill")) {
        g_free(session->kill_reason);
        session->kill_reason = g_strdup(json_get_text(message, "kill", ""));
    } else if (json_object_get(message, "location")) {
        record_location(session, message);
    } else if (message) {
        complain("%s", json_get_text(message, "log", ""));
    } else if (recv(session->channel, nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC) == 0) {
        complain("hangwatchd has stopped, so hangs will not be noticed");
        fd_clear(&session->channel);
    }
    return nullptr;
}

void session_receive(Session *session)
{
    auto_fd int fd = -1;
    json_decref(receive_message(session, 0, &fd));
}

static void clear_capture(void *item)
{
    Capture *capture = item;
    fd_clear(&capture->fd);
    g_free(capture->bundle);
    g_free(capture->error);
}

static bool receive_capture(Session *session, GArray *captures, double timeout_seconds)
{
    auto_fd int fd = -1;
    g_autoptr(json_t) answer = receive_message(session, timeout_seconds, &fd);
    FOR_EACH_VALUE(Capture, capture, captures)
        if (capture->pid == json_get_int(answer, "captured")) {
            clear_capture(capture);
            capture->fd = fd_steal(&fd);
            capture->bundle = g_strdup(json_get_text(answer, "bundle", nullptr));
            capture->error = g_strdup(json_get_text(answer, "error", nullptr));
            return true;
        }
    return false;
}

GArray *session_capture(Session *session, bool is_dump, double timeout_seconds)
{
    double deadline = monotonic_seconds() + timeout_seconds;
    g_autoptr(GArray) pids = session_list_processes(session);
    GArray *captures = g_array_new(FALSE, FALSE, sizeof(Capture));
    g_array_set_clear_func(captures, clear_capture);
    FOR_EACH_VALUE(pid_t, pid, pids)
        g_array_append_val(
            captures,
            ((Capture){*pid, -1, .error = g_strdup("hangwatchd gave no answer in time")}));

    for (guint request_count = 0, answer_count = 0;
         answer_count < pids->len && session->channel >= 0 && monotonic_seconds() < deadline;) {
        for (; request_count < MIN(pids->len, answer_count + MAX_CONCURRENT_CAPTURES);
             request_count++)
            channel_send(session->channel,
                         json_pack("{si sb}", "capture", g_array_index(pids, pid_t, request_count),
                                   "dump", is_dump));
        answer_count += receive_capture(session, captures, deadline - monotonic_seconds());
    }
    return captures;
}

bool session_end_processes(Session *session, int signal)
{
    g_autoptr(GHashTable) signalled = g_hash_table_new(nullptr, nullptr);
    for (double deadline = monotonic_seconds() + EXIT_TIMEOUT_SECONDS;
         monotonic_seconds() < deadline; g_usleep(2000)) {
        g_autoptr(GArray) pids = session_list_processes(session);
        session_reap(session);
        if (pids->len == 0)
            return true;
        /* What a handler of TERM starts in order to clean up is left to finish. */
        if (signal != SIGKILL && g_hash_table_size(signalled) > 0)
            continue;
        FOR_EACH_VALUE(pid_t, pid, pids)
            if (g_hash_table_add(signalled, GINT_TO_POINTER(*pid)) && kill(*pid, signal) == 0)
                (void)kill(*pid, SIGCONT);
    }
    return false;
}
