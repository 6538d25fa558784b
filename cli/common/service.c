#include "cli/common/service.h"

#include <fcntl.h>
#include <systemd/sd-bus.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/lazy.h"
#include "lib/ipc/bus-names.h"
#include "lib/ipc/worker.h"

static constexpr double ANSWER_SECONDS = 0.7;

#define BUS(name) LAZY(LIBSYSTEMD, sd_bus_##name)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus, BUS(close_unref))
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, BUS(message_unref))

static bool daemon_answers(sd_bus *bus)
{
    /* Left to itself, sd-bus would wait a minute and more for a frozen bus. */
    double due = monotonic_seconds() + ANSWER_SECONDS;
    while (BUS(is_ready)(bus) <= 0) {
        double left = due - monotonic_seconds();
        int result = left > 0 ? BUS(process)(bus, nullptr) : -1;
        if (result < 0 || (result == 0 && BUS(wait)(bus, (uint64_t)(left * G_USEC_PER_SEC)) < 0))
            return false;
    }
    return BUS(set_method_call_timeout)(bus, (uint64_t)(ANSWER_SECONDS * G_USEC_PER_SEC)) >= 0 &&
           BUS(call_method)(bus, BUS_NAME, BUS_PATH, "org.freedesktop.DBus.Peer", "Ping", nullptr,
                            nullptr, "") >= 0;
}

/* The reply. A NULL without an error means that no daemon answers. */
static sd_bus_message *call(GError **error, const char *method, const char *types, ...)
{
    g_autoptr(sd_bus) bus = nullptr;
    if (BUS(open_system)(&bus) < 0 || !daemon_answers(bus))
        return nullptr;
    (void)BUS(set_method_call_timeout)(bus, (uint64_t)WORKER_DEADLINE_SECONDS * G_USEC_PER_SEC);
    sd_bus_error failure = SD_BUS_ERROR_NULL;
    sd_bus_message *reply = nullptr;
    va_list args;
    va_start(args, types);
    if (BUS(call_methodv)(bus, BUS_NAME, BUS_PATH, BUS_NAME, method, &failure, &reply, types,
                          args) < 0)
        g_set_error_literal(error, g_quark_from_string(failure.name ?: "failed"), 0,
                            failure.message ?: "the daemon did not answer");
    va_end(args);
    BUS(error_free)(&failure);
    return reply;
}

json_t *service_describe(pid_t pid)
{
    g_autoptr(sd_bus_message) reply = call(nullptr, "Describe", "u", pid);
    const char *text = nullptr;
    return reply && BUS(message_read)(reply, "s", &text) > 0 ? json_loads(text, 0, nullptr)
                                                             : nullptr;
}

int service_capture(pid_t pid, Task task, bool *is_busy)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(sd_bus_message) reply =
        task == TASK_STACKS_TEXT ? call(&error, "Stacks", "u", pid)
                                 : call(&error, "Capture", "ub", pid, task == TASK_STACKS_JSON);
    *is_busy = error && error->domain == g_quark_from_string(SD_BUS_ERROR_LIMITS_EXCEEDED);
    int fd = -1;
    return reply && BUS(message_read)(reply, "h", &fd) > 0 ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
}

int service_snapshot(pid_t pid, int *snapshot_fd)
{
    g_autoptr(sd_bus_message) reply = call(nullptr, "Snapshot", "u", pid);
    int fds[2];
    if (!reply || BUS(message_read)(reply, "hh", &fds[0], &fds[1]) <= 0)
        return -1;
    *snapshot_fd = fcntl(fds[1], F_DUPFD_CLOEXEC, 0);
    return fcntl(fds[0], F_DUPFD_CLOEXEC, 0);
}

bool service_watch(pid_t pid, GError **error)
{
    g_autoptr(sd_bus_message) reply = call(error, "Watch", "u", pid);
    return reply ||
           (!*error &&
            fail(error, "hangwatchd is not running; start it, or use 'hangwatch dump %d'", pid));
}
