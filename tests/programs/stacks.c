/* Processes whose stacks are known in advance, in the situations that make them hard to read. */
#include "test_program.h"

#include <alloca.h>
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    EPOLL_THREADS = 200,
    RECURSION_DEPTH = 300
};

/* Counting after a call keeps the compiler from turning it into a jump. */
static volatile unsigned returns;

static OWN_FRAME void inner_step(void)
{
    announce_reached();
    pause(); /* line of inner_step */
    returns++;
}

static inline __attribute__((always_inline)) void inlined_step(void)
{
    inner_step(); /* line of inlined_step */
    returns++;
}

static OWN_FRAME void outer_step(void)
{
    inlined_step(); /* line of outer_step */
    returns++;
}

static OWN_FRAME void handle_signal(int number)
{
    outer_step();
    returns += number;
}

static OWN_FRAME void raise_signal(void)
{
    signal(SIGUSR1, handle_signal);
    raise(SIGUSR1);
    returns++;
}

static OWN_FRAME void use_alloca(void)
{
    size_t size = 1000 + returns;
    char *volatile scratch = alloca(size);

    memset(scratch, 1, size);
    outer_step();
    returns += scratch[0];
}

static OWN_FRAME void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        outer_step();
    returns++;
}

static void recurse_deeply(void)
{
    recurse(RECURSION_DEPTH);
}

/* The parent stays in state D until the child execs or exits. */
static OWN_FRAME void wait_for_vfork(void)
{
    announce_reached();
    if (vfork() == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        pause();        // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    returns++;
}

static void *run_steps(void *unused)
{
    outer_step();
    return unused;
}

static void exit_main_thread(void)
{
    start_thread("survivor", run_steps, nullptr);
    pthread_exit(nullptr);
}

static void call_through_library(void)
{
    void (*plugin_call)(void (*)(void)) = load_symbol(scenario_argument(), "plugin_call");

    plugin_call(outer_step);
    returns++;
}

static OWN_FRAME void *wait_for_events(void *unused)
{
    int epoll = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event;

    REQUIRE(epoll >= 0);
    while (epoll_wait(epoll, &event, 1, -1) < 0 && errno == EINTR)
        announce("interrupted");
    return unused;
}

static void start_epoll_threads(void)
{
    for (int i = 0; i < EPOLL_THREADS; i++)
        start_thread("poller", wait_for_events, nullptr);
    outer_step();
}

static OWN_FRAME uint32_t hot_loop(uint32_t state)
{
    while (state != 0) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state;
}

static OWN_FRAME void compute(void)
{
    announce_reached();
    returns += hot_loop(1);
}

static void *park(void *unused)
{
    pause();
    return unused;
}

static void take_hostile_names(void)
{
    static const char *const names[] = {"\033[2J\a\033]0;x", "a) R 1 (b\nc", "\xff\xfe\"\\%n%s"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        start_thread(names[i], park, nullptr);
    pthread_setname_np(pthread_self(), "../../x\033[1m\n");
    outer_step();
}

const struct scenario scenarios[] = {
    {"nested", outer_step},
    {"signal-handler", raise_signal},
    {"alloca", use_alloca},
    {"deep", recurse_deeply},
    {"vfork", wait_for_vfork},
    {"main-exited", exit_main_thread},
    {"library", call_through_library},
    {"epoll-threads", start_epoll_threads},
    {"computing", compute},
    {"hostile-names", take_hostile_names},
    {nullptr, nullptr},
};
