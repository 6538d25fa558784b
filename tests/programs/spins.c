/* Loops that burn CPU and get nowhere. */
#include "test_program.h"

#include <sched.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static volatile bool done;

static OWN_FRAME void spin_on_flag(void)
{
    announce_stuck();
    while (!done)
        ;
}

static OWN_FRAME void spin_counting_polls(void)
{
    unsigned long polls = 0;

    announce_stuck();
    while (!done)
        polls++;
    announce("%lu polls", polls);
}

static OWN_FRAME void walk_ring(void)
{
    static void *volatile ring[2000];
    size_t length = sizeof ring / sizeof *ring;

    for (size_t i = 0; i < length; i++)
        ring[i] = (void *)&ring[(i + 1) % length];
    announce_stuck();
    for (void *volatile *link = ring; link; link = *link)
        ;
}

static OWN_FRAME void spin_on_yield(void)
{
    announce_stuck();
    while (!done)
        sched_yield();
}

static OWN_FRAME void spin_on_clock(void)
{
    struct timespec now;

    announce_stuck();
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while (now.tv_sec < INT32_MAX);
}

static OWN_FRAME void spin_on_ioctl(void)
{
    int ends[2];
    int pending = 0;

    REQUIRE(pipe(ends) == 0);
    announce_stuck();
    while (ioctl(ends[0], FIONREAD, &pending) == 0 && pending == 0)
        ;
}

/* Debian's StarPU polls for tasks, so its workers spin while the main thread sleeps. */
static void wait_for_starpu_tag(void)
{
    static const char library[] = "libstarpu-1.3.so.9";
    int (*initialise)(void *) = load_symbol(library, "starpu_init");
    void (*depend)(uint64_t, unsigned, uint64_t *) =
        load_symbol(library, "starpu_tag_declare_deps_array");
    int (*wait_for_tag)(uint64_t) = load_symbol(library, "starpu_tag_wait");
    uint64_t never_released = 2;

    REQUIRE(initialise(nullptr) == 0);
    depend(1, 1, &never_released);
    announce_reached();
    wait_for_tag(1);
    give_up("the tag was released");
}

const struct scenario scenarios[] = {
    {"flag", spin_on_flag},
    {"poll-counter", spin_counting_polls},
    {"long-ring", walk_ring},
    {"yield", spin_on_yield},
    {"clock", spin_on_clock},
    {"ioctl", spin_on_ioctl},
    {"starpu-tag", wait_for_starpu_tag},
    {nullptr, nullptr},
};
