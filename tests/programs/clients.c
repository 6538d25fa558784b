/* Processes that become, or stop being, GPU clients; and one with rates to measure. */
#include "test_program.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void idle(void)
{
    announce_reached();
    for (;;)
        pause();
}

static void load_runtime_late(void)
{
    load_gpu_runtime();
    idle();
}

/* The child execs at the next line of input. */
static void fork_then_exec(void)
{
    pid_t child = fork_child();

    if (child == 0) {
        announce("child %d", getpid());
        wait_for_line();
        exec_scenario("idle");
    }
    waitpid(child, nullptr, 0);
}

static void absorb_signal(int number)
{
    (void)number;
}

/* Each round makes one signal and two ioctls, of which one fails. */
static void make_ioctls_and_signals(void)
{
    int ends[2];
    int pending;

    REQUIRE(pipe(ends) == 0);
    signal(SIGUSR1, absorb_signal);
    announce_reached();
    for (;;) {
        ioctl(ends[0], FIONREAD, &pending);
        ioctl(ends[0], TIOCGPGRP, &pending);
        raise(SIGUSR1);
        sleep_milliseconds(10);
    }
}

const struct scenario scenarios[] = {
    {"idle", idle},
    {"late-runtime", load_runtime_late},
    {"fork-then-exec", fork_then_exec},
    {"ioctls-and-signals", make_ioctls_and_signals},
    {nullptr, nullptr},
};
