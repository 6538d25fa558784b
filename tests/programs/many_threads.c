/* An OpenCL client's worth of threads, 16 to 31 frames deep, for the benchmarks. */
#include "test_program.h"

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t all_deep;
static volatile unsigned returns;

static OWN_FRAME void descend(uintptr_t depth)
{
    if (depth > 0) {
        descend(depth - 1);
    } else {
        pthread_barrier_wait(&all_deep);
        pause();
    }
    returns++;
}

static void *run_thread(void *depth)
{
    descend((uintptr_t)depth);
    return nullptr;
}

static void start_threads(void)
{
    unsigned count = (unsigned)strtoul(scenario_argument(), nullptr, 10);

    pthread_barrier_init(&all_deep, nullptr, count + 1);
    for (uintptr_t i = 0; i < count; i++)
        start_thread("worker", run_thread, (void *)(11 + i % 16));
    pthread_barrier_wait(&all_deep);
}

static void sleep_in_all(void)
{
    start_threads();
    announce_reached();
    wait_for_line();
}

static OWN_FRAME void lock_twice(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    start_threads();
    pthread_mutex_lock(&lock);
    announce_stuck();
    pthread_mutex_lock(&lock);
    returns++;
}

const struct scenario scenarios[] = {
    {"asleep", sleep_in_all},
    {"one-stuck", lock_twice},
    {nullptr, nullptr},
};
