#include "daemon/bus.h"

#include "daemon/jobs.h"
#include "daemon/status-json.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/ipc/bus-names.h"
#include "lib/procfs/proc.h"

static constexpr double RECONNECT_SECONDS = 2;

static int check_limits(const Daemon *daemon, const Caller *caller, RequestKind kind,
                        sd_bus_error *error)
{
    if ((kind == REQUEST_CAPTURE && !jobs_have_capacity(daemon, caller->user, true)) ||
        !rate_limits_consume(daemon->rate_limits, caller->user, kind, monotonic_seconds()))
        return sd_bus_error_set(error, SD_BUS_ERROR_LIMITS_EXCEEDED,
                                "too many requests from this user; try again in a moment");
    return 0;
}

/* Reads the pid that a call starts with, and checks that the caller could trace it. Its start time
 * is read first, and the worker checks both again. */
static int read_target(const Daemon *daemon, sd_bus_message *message, const Caller *caller,
                       RequestKind kind, Request *request, sd_bus_error *error)
{
    uint32_t pid = 0;
    ProcStat stat;
    int result = sd_bus_message_read(message, "u", &pid);
    if (result < 0 || (result = check_limits(daemon, caller, kind, error)) < 0)
        return result;
    g_autofree char *status = read_file("/proc/%u/status", pid);
    if (pid == 0 || proc_field_number(status, "Tgid", 10) != pid ||
        !proc_read_stat((pid_t)pid, &stat))
        return sd_bus_error_setf(error, SD_BUS_ERROR_UNIX_PROCESS_ID_UNKNOWN,
                                 "no process has pid %u", pid);
    if (!caller_may_trace(caller, (pid_t)pid))
        return sd_bus_error_setf(error, SD_BUS_ERROR_ACCESS_DENIED, "pid %u is not yours; use sudo",
                                 pid);
    if (!discovery_covers(daemon->process_table.discovery, (pid_t)pid))
        return sd_bus_error_setf(error, SD_BUS_ERROR_ACCESS_DENIED,
                                 "pid %u is outside what this daemon may watch (--under)", pid);
    request->pid = request->subject = (pid_t)pid;
    request->reader = caller->user;
    request->start_ticks = stat.start_ticks;
    return 0;
}

static int handle_list_clients(sd_bus_message *message, const Caller *caller, void *data,
                               sd_bus_error *error)
{
    const Daemon *daemon = data;
    __attribute__((cleanup(sd_bus_message_unrefp))) sd_bus_message *reply = nullptr;
    int result = check_limits(daemon, caller, REQUEST_QUERY, error);
    if (result < 0 || (result = sd_bus_message_new_method_return(message, &reply)) < 0 ||
        (result = sd_bus_message_open_container(reply, 'a', "(uuss)")) < 0)
        return result;
    g_autoptr(GPtrArray) clients = process_table_list_clients(&daemon->process_table);
    FOR_EACH(MonitoredProcess, client, clients) {
        g_autofree char *name = g_utf8_make_valid(client->name, -1);
        if (caller_may_trace(caller, client->pid))
            (void)sd_bus_message_append(reply, "(uuss)", client->pid, proc_owner(client->pid), name,
                                        status_get_client_state(client));
    }
    result = sd_bus_message_close_container(reply);
    return result < 0 ? result : sd_bus_send(nullptr, reply, nullptr);
}

static int handle_describe(sd_bus_message *message, const Caller *caller, void *data,
                           sd_bus_error *error)
{
    Daemon *daemon = data;
    uint32_t pid = 0;
    int result = sd_bus_message_read(message, "u", &pid);
    if (result < 0 || (result = check_limits(daemon, caller, REQUEST_QUERY, error)) < 0)
        return result;
    daemon->status_requested_at = monotonic_seconds();
    g_auto(DaemonStatus) status = status_collect(daemon, (pid_t)MIN(pid, INT32_MAX), caller);
    g_autoptr(GString) text = status_format_json(&status);
    return sd_bus_reply_method_return(message, "s", text->str);
}

static int handle_watch(sd_bus_message *message, const Caller *caller, void *data,
                        sd_bus_error *error)
{
    Daemon *daemon = data;
    Request request = {};
    int result = read_target(daemon, message, caller, REQUEST_QUERY, &request, error);
    if (result < 0)
        return result;
    if (!process_table_add(&daemon->process_table, request.pid, REASON_REQUESTED))
        return sd_bus_error_setf(error, SD_BUS_ERROR_UNIX_PROCESS_ID_UNKNOWN, "pid %d has exited",
                                 request.pid);
    return sd_bus_reply_method_return(message, "");
}

static void reply_with_capture(void *data, const char *error, const char *bundle, int output_fd)
{
    sd_bus_message *message = data;
    (void)lseek(output_fd, 0, SEEK_SET);
    if (error)
        (void)sd_bus_reply_method_errorf(message, SD_BUS_ERROR_FAILED, "%s", error);
    else if (bundle)
        (void)sd_bus_reply_method_return(message, "s", bundle);
    else
        (void)sd_bus_reply_method_return(message, "h", output_fd);
    sd_bus_message_unref(message);
}

static void reply_with_snapshot(void *message, int output_fd, int snapshot_fd)
{
    (void)lseek(output_fd, 0, SEEK_SET);
    (void)sd_bus_reply_method_return(message, "hh", output_fd, snapshot_fd);
    sd_bus_message_unref(message);
}

static int start_capture(Daemon *daemon, sd_bus_message *message, Request request,
                         sd_bus_error *error)
{
    g_autoptr(GError) failure = nullptr;
    if (!job_start(daemon, request,
                   (JobHandlers){.on_end = reply_with_capture,
                                 .data = message,
                                 .on_snapshot = reply_with_snapshot},
                   &failure))
        return sd_bus_error_set(error, SD_BUS_ERROR_FAILED, failure->message);
    sd_bus_message_ref(message);
    return 1;
}

static int handle_dump(sd_bus_message *message, const Caller *caller, void *data,
                       sd_bus_error *error)
{
    Daemon *daemon = data;
    Request request = {.task = TASK_DUMP, .store = daemon->store};
    int result = read_target(daemon, message, caller, REQUEST_CAPTURE, &request, error);
    return result < 0 ? result : start_capture(daemon, message, request, error);
}

static int handle_capture(sd_bus_message *message, const Caller *caller, void *data,
                          sd_bus_error *error)
{
    Request request = {};
    int stacks_only = 0;
    int result = read_target(data, message, caller, REQUEST_CAPTURE, &request, error);
    if (result < 0 || (result = sd_bus_message_read(message, "b", &stacks_only)) < 0)
        return result;
    request.task = stacks_only ? TASK_STACKS_JSON : TASK_DUMP;
    return start_capture(data, message, request, error);
}

static int handle_stacks(sd_bus_message *message, const Caller *caller, void *data,
                         sd_bus_error *error)
{
    Request request = {.task = TASK_STACKS_TEXT};
    int result = read_target(data, message, caller, REQUEST_CAPTURE, &request, error);
    return result < 0 ? result : start_capture(data, message, request, error);
}

static int handle_snapshot(sd_bus_message *message, const Caller *caller, void *data,
                           sd_bus_error *error)
{
    /* A snapshot is not redacted, and the worker reads it with the daemon's privileges. */
    if (caller->user != geteuid())
        return sd_bus_error_set(error, SD_BUS_ERROR_ACCESS_DENIED,
                                "only the daemon's own user may ask for a snapshot");
    Request request = {.task = TASK_DUMP, .with_snapshot = true};
    int result = read_target(data, message, caller, REQUEST_CAPTURE, &request, error);
    return result < 0 ? result : start_capture(data, message, request, error);
}

static int dispatch_call(sd_bus_message *message, void *daemon, sd_bus_error *error)
{
    static const struct {
        const char *member;
        CallerHandler *handler;
    } methods[] = {
        {"ListClients", handle_list_clients},
        {"Describe", handle_describe},
        {"Watch", handle_watch},
        {"Dump", handle_dump},
        {"Capture", handle_capture},
        {"Stacks", handle_stacks},
        {"Snapshot", handle_snapshot},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (sd_bus_message_is_method_call(message, nullptr, methods[i].member))
            return caller_identify(message, methods[i].handler, daemon, error);
    return 0;
}

/* Anyone may call; each method checks its caller. */
static const sd_bus_vtable vtable[] = {
    SD_BUS_VTABLE_START(0),
    SD_BUS_METHOD_WITH_ARGS("ListClients", SD_BUS_NO_ARGS, SD_BUS_RESULT("a(uuss)", clients),
                            dispatch_call, SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Describe", SD_BUS_ARGS("u", pid), SD_BUS_RESULT("s", json),
                            dispatch_call, SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Watch", SD_BUS_ARGS("u", pid), SD_BUS_NO_RESULT, dispatch_call,
                            SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Dump", SD_BUS_ARGS("u", pid), SD_BUS_RESULT("s", bundle),
                            dispatch_call, SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Capture", SD_BUS_ARGS("u", pid, "b", stacks_only),
                            SD_BUS_RESULT("h", file), dispatch_call, SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Snapshot", SD_BUS_ARGS("u", pid),
                            SD_BUS_RESULT("h", bundle, "h", snapshot), dispatch_call,
                            SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_METHOD_WITH_ARGS("Stacks", SD_BUS_ARGS("u", pid), SD_BUS_RESULT("h", file),
                            dispatch_call, SD_BUS_VTABLE_UNPRIVILEGED),
    SD_BUS_SIGNAL_WITH_ARGS("Incident", SD_BUS_ARGS("u", pid, "s", name, "s", kind, "s", bundle),
                            0),
    SD_BUS_VTABLE_END,
};

static int on_name_answer(sd_bus_message *answer, void *, sd_bus_error *)
{
    enum {
        NOW_THE_OWNER = 1
    };
    const sd_bus_error *failure = sd_bus_message_get_error(answer);
    uint32_t outcome = 0;
    if (failure || sd_bus_message_read(answer, "u", &outcome) < 0 || outcome != NOW_THE_OWNER)
        complain("cannot own " BUS_NAME " (%s); carrying on without it",
                 failure ? failure->message : "another daemon does");
    return 0;
}

static int connect_bus(Daemon *daemon)
{
    int result = sd_bus_open_system(&daemon->bus);
    if (result < 0 ||
        (result = sd_bus_add_object_vtable(daemon->bus, nullptr, BUS_PATH, BUS_NAME, vtable,
                                           daemon)) < 0 ||
        /* Closing on exit flushes the connection, with no timeout. */
        (result = sd_bus_set_close_on_exit(daemon->bus, false)) < 0 ||
        (result = sd_bus_request_name_async(daemon->bus, nullptr, BUS_NAME, 0, on_name_answer,
                                            nullptr)) < 0)
        return result;
    return sd_bus_attach_event(daemon->bus, daemon->event, 0);
}

void bus_maintain_connection(Daemon *daemon, double now)
{
    if (daemon->runner >= 0 || now < daemon->next_connection ||
        (daemon->bus && sd_bus_is_open(daemon->bus) > 0))
        return;
    bool should_log = daemon->bus || daemon->next_connection == 0;
    daemon->bus = sd_bus_close_unref(daemon->bus);
    daemon->next_connection = now + RECONNECT_SECONDS;
    int result = connect_bus(daemon);
    if (result >= 0)
        return;
    daemon->bus = sd_bus_close_unref(daemon->bus);
    if (should_log)
        complain("no system bus (%s); carrying on without it", g_strerror(-result));
}

void bus_announce_incident(Daemon *daemon, pid_t pid, const char *name, const char *kind,
                           const char *bundle)
{
    g_autofree char *valid_name = g_utf8_make_valid(name, -1);
    if (daemon->bus && sd_bus_is_ready(daemon->bus) > 0)
        (void)sd_bus_emit_signal(daemon->bus, BUS_PATH, BUS_NAME, "Incident", "usss", pid,
                                 valid_name, kind, bundle);
}
