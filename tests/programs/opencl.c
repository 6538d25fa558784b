/* OpenCL work that never ends, and work that is only long. */
#include "opencl_common.h"

#include <CL/cl_icd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void wait_behind_user_event(void)
{
    open_device();
    cl_event never_set = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &never_set);
    finish();
}

static void *count_ticks(void *)
{
    for (volatile unsigned tick_count = 1; tick_count > 0; tick_count++)
        sleep_milliseconds(50);
    return nullptr;
}

static void wait_beside_counter(void)
{
    start_thread("counter", count_ticks, nullptr);
    sleep_milliseconds(500);
    wait_behind_user_event();
}

static void wait_for_counter(void)
{
    open_device();
    cl_event set_after_counting = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &set_after_counting);
    sleep_milliseconds(1000);
    start_thread("counter", count_ticks, nullptr);
    finish();
}

/* The first launch, which returns, takes the compilation out of the time spent stuck. */
static void run_polling_kernel(void)
{
    open_device();
    enqueue_kernel("poll_flag", 1, nullptr);
    clFinish(queue);
    enqueue_kernel("poll_flag", 0, nullptr);
    finish();
}

static void run_long_kernel(void)
{
    open_device();
    enqueue_kernel("iterate", 0, nullptr);
    finish();
}

static void finish_empty_queue(void)
{
    open_device();
    finish();
}

static void compile_for_ever(void)
{
    char options[32];

    open_device();
    announce_reached();
    for (unsigned variant = 0;; variant++) {
        snprintf(options, sizeof options, "-DVARIANT=%u", variant);
        clReleaseProgram(build_program(options));
    }
}

static void *work_on(void *unused)
{
    keep_working();
    return unused;
}

static void release_unset_event(void)
{
    open_device();
    start_thread("ticker", work_on, nullptr);
    cl_event forgotten = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &forgotten);
    clReleaseEvent(forgotten);
    finish();
}

/* The wait is on a second queue, two steps from the event. */
static void wait_across_queues(void)
{
    cl_event copied;

    open_device();
    cl_event never_set = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &never_set);
    REQUIRE(clEnqueueMarkerWithWaitList(queue, 0, nullptr, &copied) == CL_SUCCESS);
    queue = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr);
    enqueue_kernel("poll_flag", 1, &copied);
    finish();
}

static void outrun_history(void)
{
    open_device();
    start_thread("ticker", work_on, nullptr);
    for (int i = 0; i < 30; i++) {
        /* The first launch compiles the kernel, so it goes into another size's history. */
        work_items = i == 0 ? 2 : 1;
        enqueue_kernel("poll_flag", 1, nullptr);
        clFinish(queue);
    }
    enqueue_kernel("poll_flag", 0, nullptr);
    finish();
}

/* Launches that are quick and alike share records. The one after `good_turns` never ends. */
static void launch_burst(cl_uint good_turns, bool sets_again)
{
    size_t one = 1;
    cl_kernel kernel = clCreateKernel(build_program(""), "count_down", nullptr);
    cl_mem word = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(cl_uint),
                                 &(cl_uint){good_turns + 1}, nullptr);

    clSetKernelArg(kernel, 0, sizeof(cl_mem), &word);
    for (cl_uint turn = 0; turn < 3007; turn++) {
        if (turn == 2000 && sets_again)
            clSetKernelArg(kernel, 0, sizeof(cl_mem), &word);
        REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr,
                                       nullptr) == 0);
        if (turn % 1000 == 999 && turn < 2000)
            clFinish(queue);
    }
}

static void hang_within_burst(void)
{
    open_device();
    launch_burst(2500, false);
    finish();
}

static void hang_after_new_argument(void)
{
    open_device();
    launch_burst(2000, true);
    finish();
}

static void hang_after_burst(void)
{
    open_device();
    launch_burst(1000000, false);
    cl_event never_set = clCreateUserEvent(context, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    enqueue_kernel("nothing", 0, &never_set);
    finish();
}

/* Each launch has a record of its own, and the wait lists many that have finished. */
static void hang_in_turn(void)
{
    static cl_event events[1200];
    size_t one = 1;

    open_device();
    cl_program program = build_program("");
    cl_kernel turns[] = {clCreateKernel(program, "empty", nullptr),
                         clCreateKernel(program, "count_down", nullptr)};
    cl_mem word =
        clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(cl_uint), &(cl_uint){551}, nullptr);
    clSetKernelArg(turns[1], 0, sizeof(cl_mem), &word);
    for (size_t turn = 0; turn < 1200; turn++) {
        REQUIRE(clEnqueueNDRangeKernel(queue, turns[turn % 2], 1, nullptr, &one, &one, 0, nullptr,
                                       &events[turn]) == 0);
        if (turn == 99)
            clFinish(queue);
    }
    /* A refused command says nothing about those before it. */
    REQUIRE(clEnqueueNDRangeKernel(queue, turns[0], 0, nullptr, &one, &one, 0, nullptr, nullptr) !=
            0);
    clWaitForEvents(1, &events[1100]);
    announce_stuck();
    clWaitForEvents(20, &events[1090]);
    give_up("the events completed");
}

/* The argument is how many launches come before the one that never ends, and 100 follow it. All
 * are held back until then. Last comes another kernel, by when there is room again. */
static void hang_deep_in_queue(void)
{
    cl_uint good_turns = (cl_uint)strtoul(scenario_argument(), nullptr, 10);
    size_t one = 1;
    cl_event last_good = nullptr;

    open_device();
    cl_event gate = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &gate);
    cl_kernel kernel = clCreateKernel(build_program(""), "count_down", nullptr);
    cl_mem word = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(cl_uint),
                                 &(cl_uint){good_turns + 1}, nullptr);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &word);
    for (cl_uint turn = 1; turn <= good_turns + 101; turn++)
        REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr,
                                       turn == good_turns ? &last_good : nullptr) == 0);
    clSetUserEventStatus(gate, CL_COMPLETE);
    clWaitForEvents(1, &last_good);
    enqueue_kernel("nothing", 0, nullptr);
    finish();
}

static void *set_event_later(void *event)
{
    sleep_milliseconds(5000);
    clSetUserEventStatus(event, CL_COMPLETE);
    return nullptr;
}

static void wait_for_late_event(void)
{
    open_device();
    cl_event late = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &late);
    start_thread("loader", set_event_later, late);
    clFinish(queue);
}

static void crash_after_failed_build(void)
{
    const char *source = "kernel void broken(void) { undeclared_name = 1; }";

    open_device();
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    clBuildProgram(program, 1, &device, "", nullptr, nullptr);
    if (fork_child() == 0)
        pause();
    sleep_milliseconds(1500);
    signal(SIGSEGV, SIG_DFL);
    if (!clCreateKernel(program, "broken", nullptr))
        raise(SIGSEGV);
}

/* A child that calls the API leaves its parent's agent state alone. */
static void fork_then_hang(void)
{
    open_device();
    pid_t child = fork_child();
    if (child == 0)
        _exit(clCreateBuffer(context, 0, 0, nullptr, nullptr) != nullptr);
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    cl_event never_set = clCreateUserEvent(context, nullptr);
    enqueue_kernel("nothing", 0, &never_set);
    finish();
}

static double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

typedef struct {
    cl_kernel turns[2];
    bool sets_argument, wants_event;
    unsigned long size;
} Batch;

static double time_batch(const cl_icd_dispatch *api, const Batch *batch)
{
    size_t one = 1;
    double start = seconds_now();

    for (cl_uint i = 0; i < batch->size; i++) {
        cl_kernel kernel = batch->turns[i % 2];
        cl_event event = nullptr;
        if (batch->sets_argument)
            api->clSetKernelArg(kernel, 0, sizeof i, &i);
        REQUIRE(api->clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr,
                                            batch->wants_event ? &event : nullptr) == CL_SUCCESS);
        if (event)
            api->clReleaseEvent(event);
    }
    api->clFinish(queue);
    return (seconds_now() - start) / (double)batch->size;
}

/* The argument is "BATCHES,SIZE", and then ",two" for two kernels in turn, ",argument" to set one
 * before each launch, or ",event" to ask for one. Each line of input runs them. With `is_paired`,
 * each batch is also given straight to the driver, past any layer, and the time of a command is
 * printed for both. */
static void launch_batches(bool is_paired)
{
    static const cl_icd_dispatch loader = {.clSetKernelArg = clSetKernelArg,
                                           .clEnqueueNDRangeKernel = clEnqueueNDRangeKernel,
                                           .clReleaseEvent = clReleaseEvent,
                                           .clFinish = clFinish};
    char *rest;
    unsigned long batches = strtoul(scenario_argument(), &rest, 10);
    Batch batch = {.size = strtoul(rest + 1, &rest, 10)};

    batch.sets_argument = strcmp(rest, ",argument") == 0;
    batch.wants_event = strcmp(rest, ",event") == 0;
    open_device();
    cl_program program = build_program("");
    cl_kernel kernel = clCreateKernel(program, batch.sets_argument ? "ignore" : "empty", nullptr);
    batch.turns[0] = kernel;
    batch.turns[1] =
        strcmp(rest, ",two") ? kernel : clCreateKernel(program, "other_empty", nullptr);
    for (;; wait_for_line()) {
        for (unsigned long i = 0; i < batches; i++) {
            const cl_icd_dispatch *ways[] = {&loader, *(const cl_icd_dispatch **)queue};
            double times[2];
            for (unsigned long way = i; way <= i + is_paired; way++)
                times[way % 2] = time_batch(ways[is_paired ? way % 2 : 0], &batch);
            if (is_paired)
                announce("pair %g %g", times[0], times[1]);
        }
        announce("done");
    }
}

static void launch_empty_kernels(void)
{
    launch_batches(false);
}

static void launch_paired_kernels(void)
{
    launch_batches(true);
}

const struct scenario scenarios[] = {
    {"unset-event-beside-counter", wait_beside_counter},
    {"event-awaits-counter", wait_for_counter},
    {"unset-event", wait_behind_user_event},
    {"polling-kernel", run_polling_kernel},
    {"finish", finish_empty_queue},
    {"long-kernel", run_long_kernel},
    {"compiling", compile_for_ever},
    {"released-event", release_unset_event},
    {"across-queues", wait_across_queues},
    {"outrun-history", outrun_history},
    {"within-burst", hang_within_burst},
    {"new-argument", hang_after_new_argument},
    {"after-burst", hang_after_burst},
    {"in-turn", hang_in_turn},
    {"deep-queue", hang_deep_in_queue},
    {"late-event", wait_for_late_event},
    {"failed-build", crash_after_failed_build},
    {"fork-then-hang", fork_then_hang},
    {"empty-kernels", launch_empty_kernels},
    {"paired-kernels", launch_paired_kernels},
    {nullptr, nullptr},
};
