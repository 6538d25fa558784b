#include "cli/common/capturing.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "cli/common/service.h"
#include "cli/common/terminal.h"
#include "helpers/capture/worker.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/ipc/channel.h"
#include "lib/ipc/worker.h"
#include "lib/procfs/proc.h"
#include "report/store.h"

/* Under Yama only the daemon can do it, and it may have to be asked again. */
static constexpr int RETRY_US = 500000;
static constexpr int PROGRESS_MS = 250;

static json_t *await_answer(const Worker *worker, const Request *request, int *snapshot_fd)
{
    double due =
        monotonic_seconds() + WORKER_DEADLINE_SECONDS + request->with_core * WORKER_CORE_SECONDS;
    while (poll(&(struct pollfd){.fd = worker->channel, .events = POLLIN}, 1, PROGRESS_MS) <= 0 &&
           monotonic_seconds() < due) {
        struct stat output = {};
        (void)fstat(worker->output, &output);
        if (request->with_core)
            progress_show("Saving the memory of pid %d (%lld MB)", request->pid,
                          (long long)output.st_size / 1000000);
        else
            progress_show("Looking at pid %d", request->pid);
    }
    return channel_receive_with_fd(worker->channel, 0, snapshot_fd);
}

/* Takes `output`, which is -1 for a memory file. */
static int capture_here(Request request, int output, bool may_fork, int *snapshot_fd,
                        GError **error)
{
    ProcStat stat = {};
    (void)proc_read_stat(request.pid, &stat);
    request.subject = request.pid;
    request.start_ticks = stat.start_ticks;
    request.reader = geteuid();
    g_auto(Worker) worker = {.channel = -1, .output = output};
    if (!(may_fork ? worker_fork(&worker, &request, capture_serve, error)
                   : worker_start(&worker, &request, nullptr, 0, error)))
        return -1;
    g_autoptr(json_t) answer = await_answer(&worker, &request, snapshot_fd);
    if (json_object_get(answer, "done") && lseek(worker.output, 0, SEEK_SET) == 0)
        return fd_steal(&worker.output);
    fail(error, "%s",
         json_get_text(answer, "error",
                       "the capture got stuck or crashed; set HANGWATCH_DEBUG=1 to see more"));
    return -1;
}

/* A core file may not fit in memory. */
static int open_temporary_file(const char *directory, GError **error)
{
    g_autofree char *path = g_build_filename(directory, PARTIAL_PREFIX "XXXXXX", nullptr);
    auto_fd int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 && unlink(path) == 0)
        return fd_steal(&fd);
    fail_errno(error, "cannot write in %s", directory);
    return -1;
}

int capture_with_memory(pid_t pid, const char *core_directory, int *snapshot_fd, GError **error)
{
    int output = core_directory ? open_temporary_file(core_directory, error) : -1;
    if (core_directory && output < 0)
        return -1;
    const Request request = {.task = TASK_DUMP,
                             .pid = pid,
                             .with_core = core_directory != nullptr,
                             .with_snapshot = snapshot_fd != nullptr};
    if (snapshot_fd)
        fd_clear(snapshot_fd);
    /* Only the daemon has the threads' history. */
    if (snapshot_fd && !core_directory && (output = service_snapshot(pid, snapshot_fd)) >= 0)
        return output;
    return capture_here(request, output, true, snapshot_fd ?: &(int){}, error);
}

int capture(pid_t pid, Task task, bool may_fork, GError **error)
{
    /* For stacks, root gains nothing from the daemon. */
    bool asks_daemon = task == TASK_DUMP || geteuid() != 0;
    for (double due = monotonic_seconds() + WORKER_DEADLINE_SECONDS;; g_usleep(RETRY_US)) {
        bool is_busy = false;
        int result = asks_daemon ? service_capture(pid, task, &is_busy) : -1;
        bool is_last_try = !is_busy || monotonic_seconds() > due;
        if (result >= 0 ||
            (result = capture_here((Request){.task = task, .pid = pid}, -1, may_fork, &(int){},
                                   is_last_try ? error : nullptr)) >= 0 ||
            is_last_try)
            return result;
    }
}
