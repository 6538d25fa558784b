#include "daemon/faults.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <math.h>
#include <sys/socket.h>

#include "daemon/incident/supervisor.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/gpu/devices.h"
#include "lib/gpu/events.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/kernel-threads.h"
#include "lib/procfs/proc.h"

enum {
    KERNEL_UEVENTS = 1,
    DUMP_HEAD_SIZE = 4096,
    MAX_LINES_AT_ONCE = 256,
};

static bool holds_device(pid_t pid, const GpuEvent *event)
{
    g_autoptr(GArray) descriptors = descriptors_read(proc_live_thread(pid));
    g_autoptr(GArray) devices = gpu_devices_find(descriptors);
    return gpu_event_matches_devices(event, devices);
}

static void notify_named_process(Daemon *daemon, const GpuEvent *event)
{
    g_autofree char *status = read_file("/proc/%d/status", event->pid);
    pid_t pid = (pid_t)proc_field_number(status, "Tgid", 10);
    if (!pid && !daemon->under)
        complain("the driver reports that %s, but pid %d has already exited", event->meaning,
                 event->pid);
    MonitoredProcess *client =
        pid && holds_device(pid, event)
            ? process_table_add(&daemon->process_table, pid, REASON_REQUESTED)
            : nullptr;
    if (client)
        supervisor_note_fault(daemon, client, event->meaning, true);
}

static void handle_event(Daemon *daemon, const GpuEvent *event)
{
    if (!event->is_hang)
        return;
    if (event->pid) {
        notify_named_process(daemon, event);
        return;
    }
    g_autoptr(GPtrArray) clients = process_table_list_clients(&daemon->process_table);
    FOR_EACH(MonitoredProcess, client, clients)
        if (client->traits && gpu_event_matches_devices(event, client->traits->devices))
            supervisor_note_fault(daemon, client, event->meaning, false);
}

static int on_log(sd_event_source *, int fd, uint32_t, void *daemon)
{
    /* A message and its continuation can arrive in separate calls. */
    static GpuLogEntry entry;
    for (int i = 0; i < MAX_LINES_AT_ONCE; i++) {
        g_autofree char *record = kernel_log_read_record(fd);
        if (!record)
            break;
        if (!gpu_log_parse_record(record, &entry))
            continue;
        /* The driver may have been loaded after the daemon started. */
        if (g_str_equal(entry.event.driver, "nvidia"))
            gpu_load_nvidia_minors(0);
        if (entry.is_event)
            handle_event(daemon, &entry.event);
    }
    return 0;
}

typedef struct {
    char *directory;
    int reply_to;
} DumpReading;

/* A driver may format its whole dump for the first read. */
static void *read_dump(void *data)
{
    g_autofree DumpReading *reading = data;
    g_autofree char *directory = reading->directory;
    auto_fd int reply_to = reading->reply_to;
    g_autofree char *drm = g_strconcat(directory, "/failing_device/drm", nullptr);
    g_autofree char *driver = read_link("%s/failing_device/driver", directory);
    g_autofree char *device = read_link("%s/failing_device", directory);
    g_autofree char *path = g_strconcat(directory, "/data", nullptr);
    auto_fd int fd =
        driver && device && access(drm, F_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char head[DUMP_HEAD_SIZE] = "";
    GpuEvent event;
    if (read(fd, head, sizeof(head) - 1) >= 0) {
        gpu_event_from_dump(text_basename(driver), head, &event);
        g_strlcpy(event.bus_id, text_basename(device), sizeof(event.bus_id));
        (void)send(reply_to, &event, sizeof(event), MSG_NOSIGNAL);
    }
    return nullptr;
}

static int on_dump_read(sd_event_source *source, int fd, uint32_t, void *daemon)
{
    GpuEvent event;
    if (recv(fd, &event, sizeof(event), MSG_DONTWAIT) == sizeof(event))
        handle_event(daemon, &event);
    /* That drops the loop's own reference. */
    (void)sd_event_source_set_floating(source, false);
    return 0;
}

/* Takes `fd`. */
static void add_io_source(Daemon *daemon, int fd, sd_event_io_handler_t handler)
{
    sd_event_source *source = nullptr;
    if (fd < 0 || sd_event_add_io(daemon->event, &source, fd, EPOLLIN, handler, daemon) < 0) {
        fd_clear(&fd);
        return;
    }
    (void)sd_event_source_set_io_fd_own(source, true);
    (void)sd_event_source_set_floating(source, true);
    sd_event_source_unref(source);
}

static void start_reading_dump(Daemon *daemon, const char *device_path)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    add_io_source(daemon, ends[0], on_dump_read);
    DumpReading reading = {g_strconcat("/sys", device_path, nullptr), ends[1]};
    g_thread_unref(g_thread_new("devcoredump", read_dump, g_memdup2(&reading, sizeof(reading))));
}

/* One reads "ACTION@PATH", then KEY=VALUE fields, each ended by a zero byte. */
static int on_uevent(sd_event_source *, int fd, uint32_t, void *daemon)
{
    char text[8192] = "";
    struct sockaddr_nl sender = {};
    socklen_t length = sizeof(sender);
    ssize_t size =
        recvfrom(fd, text, sizeof(text) - 1, MSG_DONTWAIT, (struct sockaddr *)&sender, &length);
    if (size <= 0 || sender.nl_pid != 0)
        return 0;
    if (g_pattern_match_simple("add@/devices/virtual/devcoredump/*", text))
        start_reading_dump(daemon, text + strlen("add@"));
    /* A value, such as a task's name, must not be able to start a field. */
    for (ssize_t i = 0; i < size; i++)
        text[i] = (char)(text[i] == '\n' ? ' ' : text[i] ?: '\n');
    GpuEvent event;
    if (gpu_event_from_uevent(text, &event))
        handle_event(daemon, &event);
    return 0;
}

void faults_listen(Daemon *daemon)
{
    /* The ids in these messages mean other processes in another pid namespace. */
    if (!kernel_shares_pid_namespace())
        return;
    gpu_load_nvidia_minors(0);
    int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    (void)lseek(log, 0, SEEK_END);
    add_io_source(daemon, log, on_log);

    const struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
    int uevents = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
    if (bind(uevents, (const struct sockaddr *)&address, sizeof(address)) < 0)
        fd_clear(&uevents);
    add_io_source(daemon, uevents, on_uevent);
}
