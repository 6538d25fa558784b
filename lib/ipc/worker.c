#include "lib/ipc/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/ipc/channel.h"

static constexpr int MAX_LENT_FDS = 8;

/* Returns the worker's end of the channel, which already holds the request; or -1. */
static int open_channel(Worker *worker, const Request *request, GError **error)
{
    int ends[2];
    if (worker->output < 0)
        worker->output = memfd_create("hangwatch", MFD_CLOEXEC);
    if (worker->output < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        fail_errno(error, "cannot start a capture");
        return -1;
    }
    worker->channel = ends[0];
    channel_send(worker->channel, request_to_json(request));
    return ends[1];
}

bool worker_fork(Worker *worker, const Request *request, int (*serve)(void), GError **error)
{
    auto_fd int theirs = open_channel(worker, request, error);
    if (theirs < 0 || (worker->pid = fork()) > 0)
        return theirs >= 0;
    if (worker->pid < 0)
        return fail_errno(error, "cannot start a capture");
    int channel = fcntl(theirs, F_DUPFD, WORKER_FIRST_LENT_FD);
    int output = fcntl(worker->output, F_DUPFD, WORKER_FIRST_LENT_FD);
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= (g_getenv("HANGWATCH_DEBUG") ? STDOUT_FILENO : STDERR_FILENO); fd++)
        (void)dup2(nothing, fd);
    (void)dup2(channel, WORKER_CHANNEL_FD);
    (void)dup2(output, WORKER_OUTPUT_FD);
    closefrom(WORKER_FIRST_LENT_FD);
    _exit(serve());
}

bool worker_start(Worker *worker, const Request *request, const int *lent_fds, size_t lent_count,
                  GError **error)
{
    auto_fd int theirs = open_channel(worker, request, error);
    if (theirs < 0)
        return false;
    int sources[2 + MAX_LENT_FDS] = {theirs, worker->output};
    int targets[G_N_ELEMENTS(sources)];
    size_t count = 2 + MIN(lent_count, MAX_LENT_FDS);
    for (size_t i = 0; i < count; i++) {
        sources[i] = i < 2 ? sources[i] : lent_fds[i - 2];
        targets[i] = WORKER_CHANNEL_FD + (int)i;
    }

    g_autofree char *program = helper_path("helpers/capture", "hangwatch-capture");
    const char *argv[] = {program, nullptr};

    /* A stuck worker must not hold our caller's pipes open. */
    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_LEAVE_DESCRIPTORS_OPEN |
                        G_SPAWN_STDOUT_TO_DEV_NULL |
                        (g_getenv("HANGWATCH_DEBUG") ? 0 : G_SPAWN_STDERR_TO_DEV_NULL);
    return g_spawn_async_with_pipes_and_fds(nullptr, argv, nullptr, flags, nullptr, nullptr, -1, -1,
                                            -1, sources, targets, count, &worker->pid, nullptr,
                                            nullptr, nullptr, error);
}

void worker_clear(Worker *worker)
{
    if (worker->pid > 0)
        (void)kill(worker->pid, SIGKILL);
    worker->pid = 0;
    fd_clear(&worker->channel);
    fd_clear(&worker->output);
}
