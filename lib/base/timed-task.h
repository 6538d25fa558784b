/* Runs a step that can block for good, as any read of a hung process can. */
#pragma once

#include <pthread.h>

/* A step on a thread of its own. If it is late the thread carries on, and its data then belongs to
 * it. */
typedef struct {
    pthread_t thread;
    double due; /* 0 if it could not be started. */
} TimedTask;

TimedTask timed_task_start(double seconds, void (*step)(void *), void *data);
/* Returns false if it is late. */
bool timed_task_finish(TimedTask task);
bool timed_task_run(double seconds, void (*step)(void *), void *data);
