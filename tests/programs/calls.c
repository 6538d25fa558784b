/* Times the cheapest system calls, for the benchmarks. */
#include "test_program.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    CALLS = 5000000
};

static double nanoseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void time_calls(void (*call)(void))
{
    double start = nanoseconds_now();
    for (int i = 0; i < CALLS; i++)
        call();
    dprintf(STDOUT_FILENO, "nanoseconds %f\n", (nanoseconds_now() - start) / CALLS);
}

static void ask_for_parent(void)
{
    (void)getppid();
}

static void ask_for_pending_input(void)
{
    /* A loop that kept nothing of its answers would be a spin, and be looked at as one. */
    static volatile unsigned long digest;
    int pending;
    (void)ioctl(STDIN_FILENO, FIONREAD, &pending);
    digest = digest * 6364136223846793005 + (unsigned long)pending + 1;
}

static void time_getppid(void)
{
    time_calls(ask_for_parent);
}

static void time_ioctl(void)
{
    time_calls(ask_for_pending_input);
}

const struct scenario scenarios[] = {
    {"getppid", time_getppid},
    {"ioctl", time_ioctl},
    {nullptr, nullptr},
};
