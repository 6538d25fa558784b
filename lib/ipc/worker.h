/* Starting hangwatch-capture, and talking to it.
 *
 * A worker can get stuck in the kernel for good, so nobody waits for one to exit. It gets its
 * request and sends its answers as JSON messages on a socket, the last of which has "done" or
 * "error". It writes what it makes to a memory file. */
#pragma once

#include <sys/types.h>

#include "lib/ipc/request.h"

enum {
    WORKER_CHANNEL_FD = 3,
    WORKER_OUTPUT_FD,
    WORKER_FIRST_LENT_FD,
};

/* The worker's own deadlines add up to less than this. */
static constexpr double WORKER_DEADLINE_SECONDS = 30;
/* What a core file may add. */
static constexpr double WORKER_CORE_SECONDS = 3600;

typedef struct {
    pid_t pid;
    int channel;
    int output; /* A memory file, unless one is set beforehand. */
} Worker;

bool worker_start(Worker *worker, const Request *request, const int *lent_fds, size_t lent_count,
                  GError **error);
/* The same without a second program to load, for a caller that is small and has one thread. */
bool worker_fork(Worker *worker, const Request *request, int (*serve)(void), GError **error);
/* Closes the descriptors and kills the process if it still runs. Does not reap it. */
void worker_clear(Worker *worker);
#define WORKER_INIT {.channel = -1, .output = -1}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Worker, worker_clear)
