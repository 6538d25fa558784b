/* OpenCL programs that order their work by events, barriers, callbacks and polls. */
#include "opencl_common.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t results_lock = PTHREAD_MUTEX_INITIALIZER;

/* Of many commands that are all outstanding when they are listed, one in the middle never ends. */
static void fan_out(cl_event *events, cl_uint count)
{
    open_device();
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    events[0] = clCreateUserEvent(context, nullptr);
    for (cl_uint i = 1; i < count; i++)
        enqueue_kernel_for(i == count / 2 ? "poll_flag" : "nothing", 0, 1, events, &events[i]);
}

static void hang_in_long_wait_list(void)
{
    cl_event events[40], joined;

    fan_out(events, 40);
    enqueue_kernel_for("nothing", 0, 40, events, &joined);
    clSetUserEventStatus(events[0], CL_COMPLETE);
    announce_stuck();
    clWaitForEvents(1, &joined);
}

static void *set_event_soon(void *event)
{
    sleep_milliseconds(200);
    clSetUserEventStatus(event, CL_COMPLETE);
    return nullptr;
}

static void hang_awaiting_many_events(void)
{
    cl_event events[40];

    fan_out(events, 40);
    start_thread("starter", set_event_soon, events[0]);
    announce_stuck();
    clWaitForEvents(40, events);
}

static void forget_one_of_many_events(void)
{
    cl_event events[12];

    open_device();
    for (size_t i = 0; i < 12; i++)
        events[i] = clCreateUserEvent(context, nullptr);
    enqueue_kernel_for("nothing", 0, 12, events, nullptr);
    for (size_t i = 0; i < 12; i++)
        if (i != 6)
            clSetUserEventStatus(events[i], CL_COMPLETE);
    finish();
}

static bool is_asked(const char *argument)
{
    return strcmp(scenario_argument(), argument) == 0;
}

static void enqueue_gated_kernel(cl_event *event)
{
    cl_event never_set = clCreateUserEvent(context, nullptr);
    enqueue_kernel_for("nothing", 0, 1, &never_set, event);
}

static void hang_behind_barrier(void)
{
    cl_event last;

    open_device();
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    enqueue_gated_kernel(nullptr);
    REQUIRE((is_asked("old")
                 ? clEnqueueBarrier(queue)
                 : clEnqueueBarrierWithWaitList(queue, 0, nullptr, nullptr)) == CL_SUCCESS);
    enqueue_kernel("poll_flag", 1, nullptr);
    enqueue_kernel_for("poll_flag", 1, 0, nullptr, &last);
    announce_stuck();
    clWaitForEvents(1, &last);
}

static void hang_behind_old_marker(void)
{
    cl_event marker;

    open_device();
    enqueue_gated_kernel(nullptr);
    REQUIRE(clEnqueueMarker(queue, &marker) == CL_SUCCESS);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    enqueue_kernel("poll_flag", 1, &marker);
    finish();
}

static void hang_after_cancelling(void)
{
    cl_event first, second;

    open_device();
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    cl_command_queue other = queue;
    cl_event cancelled = clCreateUserEvent(context, nullptr);
    enqueue_kernel_for("poll_flag", 1, 1, &cancelled, &first);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    enqueue_kernel_for("poll_flag", 1, 1, &first, &second);
    clSetUserEventStatus(cancelled, -1);
    clFinish(other);
    enqueue_gated_kernel(nullptr);
    finish();
}

typedef void(CL_CALLBACK *Callback)(cl_event, cl_int, void *);

/* The gate makes sure that the runtime's thread is the one to call back. Behind the kernel is
 * another. */
static void enqueue_with_callback(Callback callback, void *data, const cl_event *second_waits_for)
{
    cl_event gate = clCreateUserEvent(context, nullptr);
    cl_event done;

    enqueue_kernel_for("nothing", 0, 1, &gate, &done);
    REQUIRE(clSetEventCallback(done, CL_COMPLETE, callback, data) == CL_SUCCESS);
    enqueue_kernel("poll_flag", 1, second_waits_for);
    clSetUserEventStatus(gate, CL_COMPLETE);
}

#define CALLBACK(name) static void CL_CALLBACK name(cl_event, cl_int, void *data)

CALLBACK(store_result)
{
    pthread_mutex_lock(data);
    pthread_mutex_unlock(data);
}

static void finish_under_callbacks_lock(void)
{
    open_device();
    pthread_mutex_lock(&results_lock);
    enqueue_with_callback(store_result, &results_lock, nullptr);
    finish();
}

CALLBACK(set_event_slowly)
{
    sleep_milliseconds(5000);
    REQUIRE(clSetUserEventStatus(data, CL_COMPLETE) == CL_SUCCESS);
}

/* A tail call, which leaves no frame of the program's on the runtime's stack. */
CALLBACK(only_sleep)
{
    sleep(data ? 0 : 5);
}

static void wait_for_slow_callback(void)
{
    open_device();
    cl_event late = is_asked("sets") ? clCreateUserEvent(context, nullptr) : nullptr;
    enqueue_with_callback(late ? set_event_slowly : only_sleep, late, late ? &late : nullptr);
    clFinish(queue);
}

CALLBACK(finish_gated_kernel)
{
    queue = data;
    enqueue_gated_kernel(nullptr);
    finish();
}

/* On an event that has completed, the driver calls back at once. */
static void hang_in_immediate_callback(void)
{
    cl_event done;

    open_device();
    enqueue_kernel_for("nothing", 0, 0, nullptr, &done);
    clFinish(queue);
    clSetEventCallback(done, CL_COMPLETE, finish_gated_kernel,
                       clCreateCommandQueue(context, device, 0, nullptr));
}

CALLBACK(post)
{
    sem_post(data);
}

/* The first launch takes the compilation out of the time spent stuck. */
static cl_event enqueue_stuck_kernel(void)
{
    cl_event stuck;

    open_device();
    enqueue_kernel("poll_flag", 1, nullptr);
    clFinish(queue);
    if (is_asked("gated"))
        enqueue_gated_kernel(&stuck);
    else
        enqueue_kernel_for("poll_flag", 0, 0, nullptr, &stuck);
    clFlush(queue);
    return stuck;
}

static void await_callback(void)
{
    static sem_t done;

    sem_init(&done, 0, 0);
    clSetEventCallback(enqueue_stuck_kernel(), CL_COMPLETE, post, &done);
    announce_stuck();
    sem_wait(&done);
}

static bool is_complete(cl_event event)
{
    cl_int status = CL_QUEUED;

    clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
    return status == CL_COMPLETE;
}

static void poll_stuck_kernel(void)
{
    cl_event stuck = enqueue_stuck_kernel();

    announce_stuck();
    while (!is_complete(stuck))
        sleep_milliseconds(5);
}

static void *set_event_later(void *event)
{
    sleep_milliseconds(5000);
    clSetUserEventStatus(event, CL_COMPLETE);
    return nullptr;
}

static void poll_late_event(void)
{
    cl_event done;

    open_device();
    cl_event late = clCreateUserEvent(context, nullptr);
    enqueue_kernel_for("nothing", 0, 1, &late, &done);
    start_thread("loader", set_event_later, late);
    while (!is_complete(done))
        sched_yield();
}

static void *set_event_under_lock(void *event)
{
    pthread_mutex_lock(&results_lock);
    clSetUserEventStatus(event, CL_COMPLETE);
    return nullptr;
}

static void finish_under_setters_lock(void)
{
    open_device();
    cl_event loaded = clCreateUserEvent(context, nullptr);
    pthread_mutex_lock(&results_lock);
    start_thread("loader", set_event_under_lock, loaded);
    enqueue_kernel("nothing", 0, &loaded);
    finish();
}

const struct scenario scenarios[] = {
    {"long-wait-list", hang_in_long_wait_list},
    {"many-events", hang_awaiting_many_events},
    {"one-of-many", forget_one_of_many_events},
    {"barrier", hang_behind_barrier},
    {"old-marker", hang_behind_old_marker},
    {"after-cancelling", hang_after_cancelling},
    {"callbacks-lock", finish_under_callbacks_lock},
    {"immediate-callback", hang_in_immediate_callback},
    {"slow-callback", wait_for_slow_callback},
    {"awaited-callback", await_callback},
    {"poll", poll_stuck_kernel},
    {"polled-late-event", poll_late_event},
    {"setters-lock", finish_under_setters_lock},
    {nullptr, nullptr},
};
