#include "lib/base/timed-task.h"

#include "lib/base/clock.h"

typedef struct {
    void (*step)(void *);
    void *data;
} Job;

static void *run_job(void *argument)
{
    g_autofree Job *job = argument;
    job->step(job->data);
    return nullptr;
}

TimedTask timed_task_start(double seconds, void (*step)(void *), void *data)
{
    Job *job = g_new(Job, 1);
    *job = (Job){step, data};
    TimedTask task = {.due = monotonic_seconds() + seconds};
    if (pthread_create(&task.thread, nullptr, run_job, job) == 0)
        return task;
    g_free(job);
    return (TimedTask){};
}

bool timed_task_finish(TimedTask task)
{
    double due = task.due;
    struct timespec deadline = {(time_t)due, (long)((due - (double)(time_t)due) * 1e9)};
    return due > 0 && pthread_clockjoin_np(task.thread, nullptr, CLOCK_MONOTONIC, &deadline) == 0;
}

bool timed_task_run(double seconds, void (*step)(void *), void *data)
{
    return timed_task_finish(timed_task_start(seconds, step, data));
}
