/* Runs calls that can block on other threads, so that the event loop does not wait for them. */
#pragma once

#include <glib.h>

typedef struct {
    void (*run_task)(void *task);
    int max_threads; /* 1 keeps the tasks in order; -1 is no limit. */
    GThreadPool *pool;
    int pending_count; /* Queued or running. */
} BackgroundQueue;

void background_push(BackgroundQueue *queue, void *task);
int background_count_pending(const BackgroundQueue *queue);
/* Returns when no task is pending, or after `timeout_seconds`. Not for the event loop. */
void background_drain(const BackgroundQueue *queue, double timeout_seconds);
