#include "daemon/monitor/background.h"

#include "lib/base/clock.h"

static constexpr int DRAIN_POLL_US = 500;

static void run_pending_task(void *task, void *data)
{
    BackgroundQueue *queue = data;
    queue->run_task(task);
    g_atomic_int_add(&queue->pending_count, -1);
}

void background_push(BackgroundQueue *queue, void *task)
{
    if (!queue->pool)
        queue->pool =
            g_thread_pool_new(run_pending_task, queue, queue->max_threads, FALSE, nullptr);
    g_atomic_int_inc(&queue->pending_count);
    g_thread_pool_push(queue->pool, task, nullptr);
}

int background_count_pending(const BackgroundQueue *queue)
{
    return g_atomic_int_get(&queue->pending_count);
}

void background_drain(const BackgroundQueue *queue, double timeout_seconds)
{
    double deadline = monotonic_seconds() + timeout_seconds;
    while (background_count_pending(queue) > 0 && monotonic_seconds() < deadline)
        g_usleep(DRAIN_POLL_US);
}
