/* Processes that change under a capture, or that it cannot trust. */
#include "test_program.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void idle(void)
{
    announce_reached();
    for (;;)
        pause();
}

static void *live_briefly(void *microseconds)
{
    usleep((useconds_t)(uintptr_t)microseconds);
    return nullptr;
}

static void churn_threads(void)
{
    announce_reached();
    for (uintptr_t turn = 0;; turn++) {
        pthread_detach(start_thread("brief", live_briefly, (void *)(turn * 397 % 20000)));
        usleep(500);
    }
}

static void pause_for_argument(void)
{
    for (int i = 0; i < 4; i++)
        start_thread("long", live_briefly, (void *)100000000);
    usleep((useconds_t)strtoul(scenario_argument(), nullptr, 10));
}

static void exit_soon(void)
{
    pause_for_argument();
}

static void exec_soon(void)
{
    pause_for_argument();
    exec_scenario("idle");
}

static OWN_FRAME void corrupt_stack(void)
{
    volatile uint64_t *word = __builtin_frame_address(0);
    uint64_t state = 88172645463325252;

    announce_reached();
    for (int i = 0; i < 64; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        word[i] = i % 2 ? state : (uintptr_t)corrupt_stack + state % 64;
    }
    for (;;)
        pause();
}

/* Its frame says that it was called by itself, from the same frame. */
static OWN_FRAME void loop_stack(void)
{
    static volatile size_t size = 64;
    volatile char *room = alloca(size);
    void *volatile *frame = __builtin_frame_address(0);

    announce_reached();
    frame[0] = (void *)frame;
    frame[1] = &&again;
again:
    room[0] = (char)pause();
    goto again;
}

static void hide(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    idle();
}

/* The secret is on its stack and in its heap, as well as wherever it was given. */
static void keep_secret(void)
{
    char on_stack[256];
    char *volatile in_heap = strdup(getenv("SECRET") ?: "");

    strcpy(on_stack, in_heap); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    __asm__ volatile("" : : "r"(on_stack) : "memory");
    idle();
}

const struct scenario scenarios[] = {
    {"idle", idle},           {"churn", churn_threads},         {"exit-soon", exit_soon},
    {"exec-soon", exec_soon}, {"corrupt-stack", corrupt_stack}, {"endless-stack", loop_stack},
    {"undumpable", hide},     {"secret", keep_secret},          {nullptr, nullptr},
};
