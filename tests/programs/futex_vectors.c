/* Waits in futex_waitv, which Linux has had since 5.16. */
#include "test_program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/time_types.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    HOUR_MILLISECONDS = 3600 * 1000,
    PRIVATE_FUTEX = FUTEX_32 | FUTEX_PRIVATE_FLAG,
    SHARED_FUTEX = FUTEX_32,
};

static uint32_t frame_ready, quit_requested, job_queued;

static struct futex_waitv make_waiter(const uint32_t *word, uint32_t flags)
{
    return (struct futex_waitv){.uaddr = (uintptr_t)word, .flags = flags};
}

/* Waits until a wake-up or the timeout. `timeout_milliseconds` is 0 for none. */
OWN_FRAME static void wait_for_any(const struct futex_waitv *waiters, unsigned count,
                                   clockid_t clock, long timeout_milliseconds)
{
    struct timespec now;
    REQUIRE(clock_gettime(clock, &now) == 0);
    long long nanoseconds = now.tv_nsec + timeout_milliseconds * 1000000LL;
    struct __kernel_timespec deadline = {now.tv_sec + nanoseconds / 1000000000,
                                         nanoseconds % 1000000000};
    REQUIRE(syscall(SYS_futex_waitv, waiters, count, 0, timeout_milliseconds ? &deadline : nullptr,
                    clock) >= 0 ||
            errno == ETIMEDOUT || errno == EINTR);
}

/* `last` follows two private futexes, so that a reader of the first entry alone misses it. */
[[noreturn]] static void wait_for_frame(struct futex_waitv last, clockid_t clock,
                                        long timeout_milliseconds)
{
    const struct futex_waitv waiters[] = {make_waiter(&frame_ready, PRIVATE_FUTEX),
                                          make_waiter(&quit_requested, PRIVATE_FUTEX), last};
    announce_stuck();
    for (;;)
        wait_for_any(waiters, 3, clock, timeout_milliseconds);
}

[[noreturn]] static void wait_on_private_futexes(clockid_t clock, long timeout_milliseconds)
{
    wait_for_frame(make_waiter(&job_queued, PRIVATE_FUTEX), clock, timeout_milliseconds);
}

[[noreturn]] static void *wait_for_job(void *)
{
    const struct futex_waitv waiter = make_waiter(&job_queued, PRIVATE_FUTEX);
    for (;;)
        wait_for_any(&waiter, 1, CLOCK_MONOTONIC, 0);
}

static void start_idle_workers(void)
{
    start_thread("worker-1", wait_for_job, nullptr);
    start_thread("worker-2", wait_for_job, nullptr);
}

/* `fd` is -1 for anonymous memory. */
static uint32_t *map_shared_word(int fd)
{
    uint32_t *word = mmap(nullptr, sizeof *word, PROT_READ | PROT_WRITE,
                          MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    REQUIRE(word != MAP_FAILED);
    return word;
}

static uint32_t *share_word_with_working_child(void)
{
    uint32_t *word = map_shared_word(-1);
    if (fork_child() == 0)
        keep_working();
    return word;
}

static void lose_wake_up(void)
{
    start_idle_workers();
    wait_on_private_futexes(CLOCK_MONOTONIC, 0);
}

static void lose_wake_up_with_retries(void)
{
    start_idle_workers();
    wait_on_private_futexes(CLOCK_MONOTONIC, 100);
}

static void wait_without_sharer(void)
{
    wait_for_frame(make_waiter(map_shared_word(-1), SHARED_FUTEX), CLOCK_MONOTONIC, 0);
}

/* No other process can wake a futex that has FUTEX_PRIVATE_FLAG, even in shared memory. */
static void wait_with_private_flag(void)
{
    wait_for_frame(make_waiter(share_word_with_working_child(), PRIVATE_FUTEX), CLOCK_MONOTONIC, 0);
}

static void wait_for_monotonic_deadline(void)
{
    wait_on_private_futexes(CLOCK_MONOTONIC, HOUR_MILLISECONDS);
}

static void wait_for_realtime_deadline(void)
{
    wait_on_private_futexes(CLOCK_REALTIME, HOUR_MILLISECONDS);
}

static void *run_producer(void *)
{
    keep_working();
}

static void wait_beside_live_waker(void)
{
    start_thread("producer", run_producer, nullptr);
    wait_on_private_futexes(CLOCK_MONOTONIC, 0);
}

/* Only the second of the two shared mappings has a sharer. */
static void wait_with_live_sharer(void)
{
    uint32_t *shared_word = share_word_with_working_child();
    const struct futex_waitv waiters[] = {make_waiter(&frame_ready, PRIVATE_FUTEX),
                                          make_waiter(map_shared_word(-1), SHARED_FUTEX),
                                          make_waiter(shared_word, SHARED_FUTEX)};
    announce_reached();
    for (;;)
        wait_for_any(waiters, 3, CLOCK_MONOTONIC, 0);
}

static void wait_on_named_memory(void)
{
    int fd = open("futex-words", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && ftruncate(fd, sizeof(uint32_t)) == 0);
    wait_for_frame(make_waiter(map_shared_word(fd), SHARED_FUTEX), CLOCK_MONOTONIC, 0);
}

const struct scenario scenarios[] = {
    {"lost-wake-up", lose_wake_up},
    {"lost-wake-up-with-retries", lose_wake_up_with_retries},
    {"no-sharer", wait_without_sharer},
    {"private-flag", wait_with_private_flag},
    {"monotonic-deadline", wait_for_monotonic_deadline},
    {"realtime-deadline", wait_for_realtime_deadline},
    {"live-waker", wait_beside_live_waker},
    {"live-sharer", wait_with_live_sharer},
    {"named-memory", wait_on_named_memory},
    {},
};
