/* Correct programs that deadlock once the profiler is preloaded. */
#include "test_program.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t main_thread;
static atomic_int joiner;

static void join(pthread_t thread)
{
    announce_culprit();
    joiner = gettid();
    pthread_join(thread, nullptr);
}

static void wait_for_joiner(void)
{
    while (!joiner)
        sleep_milliseconds(1);
    wait_until_in_futex(joiner);
    announce_stuck();
}

static void *save_results(void *unused)
{
    wait_for_joiner();
    fdatasync(STDOUT_FILENO);
    return unused;
}

static void join_saver(void)
{
    join(start_thread("saver", save_results, nullptr));
}

static void *join_main_thread(void *unused)
{
    join(main_thread);
    return unused;
}

static void exit_while_joined(void)
{
    main_thread = pthread_self();
    start_thread("reaper", join_main_thread, nullptr);
    wait_for_joiner();
    exit(0);
}

const struct scenario scenarios[] = {
    {"tool-lock", join_saver},
    {"finaliser", exit_while_joined},
    {nullptr, nullptr},
};
