#include "lib/base/child.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/files.h"

static constexpr double REAP_POLL_SECONDS = 0.001;

pid_t child_start_function(int (*function)(void *), void *data)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(function(data));
    return pid;
}

static int get_milliseconds_until(double deadline)
{
    double milliseconds = ceil((deadline - monotonic_seconds()) * 1000);
    return milliseconds > INT_MAX ? -1 : (int)MAX(milliseconds, 0);
}

bool fd_wait_readable(int fd, double deadline)
{
    struct pollfd event = {.fd = fd, .events = POLLIN};
    long count = TEMP_FAILURE_RETRY(poll(&event, 1, get_milliseconds_until(deadline)));
    if (count == 0)
        errno = EAGAIN;
    return count > 0;
}

/* waitpid fails if the child has been reaped already, as it is when SIGCHLD is ignored. */
static bool try_reap(pid_t pid, int *status)
{
    return waitpid(pid, status, WNOHANG) != 0;
}

bool child_wait(pid_t pid, double deadline, int *status)
{
    auto_fd int pidfd = pidfd_open(pid, 0);
    if (try_reap(pid, status))
        return true;
    if (pidfd >= 0)
        (void)fd_wait_readable(pidfd, deadline);
    /* This repeats only without a pidfd, or until a tracer has seen the exit. */
    while (!try_reap(pid, status)) {
        if (monotonic_seconds() >= deadline)
            return false;
        sleep_seconds(REAP_POLL_SECONDS);
    }
    return true;
}

bool child_kill(pid_t pid, double reap_timeout_seconds)
{
    /* To waitpid and kill these mean groups; and a reaped child's pid may be another process's. */
    if (pid <= 0 || try_reap(pid, nullptr))
        return true;
    (void)kill(pid, SIGKILL);
    return child_wait(pid, monotonic_seconds() + reap_timeout_seconds, nullptr);
}

ChildResult child_run(const char *const *argv, GStrv environment, double timeout_seconds,
                      bool with_errors)
{
    ChildResult result = {.status = W_EXITCODE(127, 0)};
    auto_fd int output = memfd_create("output", MFD_CLOEXEC);
    GPid pid;
    if (output >= 0 &&
        g_spawn_async_with_pipes_and_fds(
            nullptr, argv, (const char *const *)environment,
            G_SPAWN_DO_NOT_REAP_CHILD | (with_errors ? 0 : G_SPAWN_STDERR_TO_DEV_NULL), nullptr,
            nullptr, -1, output, with_errors ? output : -1, nullptr, nullptr, 0, &pid, nullptr,
            nullptr, nullptr, nullptr)) {
        result.has_timed_out =
            !child_wait(pid, monotonic_seconds() + timeout_seconds, &result.status);
        if (result.has_timed_out)
            (void)child_kill(pid, 0);
    }
    result.output = read_file("/proc/self/fd/%d", output) ?: g_strdup("");
    return result;
}

void child_result_clear(ChildResult *result)
{
    g_clear_pointer(&result->output, g_free);
}
