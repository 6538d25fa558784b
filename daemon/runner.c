#include "daemon/runner.h"

#include "daemon/jobs.h"
#include "lib/ipc/channel.h"
#include "lib/procfs/proc.h"

/* Enough for `run` to catch up with a burst, and too little to matter if it never does. */
static constexpr double LOG_TIMEOUT_SECONDS = 0.002;

typedef struct {
    const Daemon *daemon;
    pid_t pid;
} CaptureRequest;

/* Takes `message`. */
static void send_message(const Daemon *daemon, json_t *message, int fd)
{
    if (daemon->runner >= 0)
        channel_send_with_fd(daemon->runner, message, fd);
    else
        json_decref(message);
}

void runner_send_hang(const Incident *incident, const char *error, int output_fd)
{
    char *text = g_strdup_printf("%s (pid %d) is hung: %s", incident->stat.name, incident->pid,
                                 verdict_kind_name(incident->diagnosis.kind));
    send_message(incident->daemon,
                 json_pack("{so so so}", "hang", json_text_take(text), "bundle",
                           json_text(incident->bundle), "error", json_text(error)),
                 output_fd);
}

void runner_send_kill(const Daemon *daemon, const char *reason)
{
    send_message(daemon, json_pack("{ss}", "kill", reason), -1);
}

void runner_send_location(const Daemon *daemon, pid_t pid, const char *location)
{
    /* There can be one for each process, and they must leave room for a report or a kill. */
    if (daemon->runner >= 0 && channel_wait_for_room(daemon->runner, 0))
        send_message(daemon, json_pack("{so si}", "location", json_text(location), "pid", pid), -1);
}

void runner_send_log(const Daemon *daemon, const char *message)
{
    if (daemon->runner >= 0 && channel_wait_for_room(daemon->runner, LOG_TIMEOUT_SECONDS))
        send_message(daemon, json_pack("{so}", "log", json_text(message)), -1);
}

static void send_capture(void *data, const char *error, const char *bundle, int output_fd)
{
    g_autofree CaptureRequest *capture_request = data;
    send_message(capture_request->daemon,
                 json_pack("{si so so}", "captured", capture_request->pid, "bundle",
                           json_text(bundle), "error", json_text(error)),
                 output_fd);
}

static void start_capture(Daemon *daemon, pid_t pid, bool is_dump)
{
    CaptureRequest *capture_request = g_new(CaptureRequest, 1);
    *capture_request = (CaptureRequest){daemon, pid};
    ProcStat stat = {};
    (void)proc_read_stat(pid, &stat);
    const Request request = {
        .task = is_dump ? TASK_DUMP : TASK_STACKS_TEXT,
        .pid = pid,
        .start_ticks = stat.start_ticks,
        .subject = pid,
        .reader = geteuid(),
        .store = daemon->store,
    };
    g_autoptr(GError) error = nullptr;
    if (!job_start(daemon, request, (JobHandlers){.on_end = send_capture, .data = capture_request},
                   &error))
        send_capture(capture_request, error->message, nullptr, -1);
}

static int on_request(sd_event_source *source, int fd, uint32_t, void *data)
{
    Daemon *daemon = data;
    g_autoptr(json_t) request = channel_receive(fd, 0);
    if (!request)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (json_object_get(request, "capture"))
        start_capture(daemon, (pid_t)json_get_int(request, "capture"),
                      json_is_true(json_object_get(request, "dump")));
    else
        daemon->command_to_kill = (pid_t)json_get_int(request, "may_kill");
    return 0;
}

void runner_listen(Daemon *daemon)
{
    if (daemon->runner >= 0)
        (void)sd_event_add_io(daemon->event, nullptr, daemon->runner, EPOLLIN, on_request, daemon);
}
