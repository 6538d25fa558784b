/* Waits in io_uring_enter. All but `absolute-timeout` and `minimum-wait` run on Linux 6.1. */
#include "test_program.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    HOUR_SECONDS = 3600,
    ENTER_ABS_TIMER = 1 << 5, /* Since Linux 6.12. */
};

/* struct io_uring_getevents_arg, in which older kernel headers call min_wait_usec `pad`. */
struct wait_argument {
    uint64_t sigmask;
    uint32_t sigmask_size, min_wait_usec;
    uint64_t timeout_address;
};

static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;

static void *map_ring(int ring, size_t size, off_t offset)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

/* Returns a ring with `request` queued. The first wait submits it. */
static int create_ring(const struct io_uring_sqe *request)
{
    struct io_uring_params parameters = {};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    REQUIRE(ring >= 0);
    uint32_t *queue = map_ring(ring, parameters.sq_off.array + sizeof *queue, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = map_ring(ring, sizeof *entry, IORING_OFF_SQES);
    *entry = *request;
    queue[parameters.sq_off.array / sizeof *queue] = 0;
    __atomic_store_n(&queue[parameters.sq_off.tail / sizeof *queue], 1, __ATOMIC_RELEASE);
    return ring;
}

static int create_ring_polling_input(void)
{
    return create_ring(&(struct io_uring_sqe){
        .opcode = IORING_OP_POLL_ADD, .fd = STDIN_FILENO, .poll32_events = POLLIN});
}

/* `argument` may be NULL. */
[[noreturn]] static void wait_for_completions(int ring, unsigned flags,
                                              const struct wait_argument *argument)
{
    flags |= IORING_ENTER_GETEVENTS | (argument ? IORING_ENTER_EXT_ARG : 0);
    for (unsigned submit_count = 1;; submit_count = 0)
        REQUIRE(syscall(SYS_io_uring_enter, ring, submit_count, 1, flags, argument,
                        argument ? sizeof *argument : 0) >= 0 ||
                errno == ETIME || errno == EINTR);
}

[[noreturn]] static void wait_with_timeout(struct __kernel_timespec timeout, unsigned flags)
{
    int ring = create_ring_polling_input();
    announce_reached();
    wait_for_completions(ring, flags,
                         &(struct wait_argument){.timeout_address = (uintptr_t)&timeout});
}

static void wait_for_input(void)
{
    int ring = create_ring_polling_input();
    announce_reached();
    wait_for_completions(ring, 0, nullptr);
}

static void wait_with_null_timeout(void)
{
    int ring = create_ring_polling_input();
    announce_reached();
    wait_for_completions(ring, 0, &(struct wait_argument){});
}

static void wait_with_long_timeout(void)
{
    wait_with_timeout((struct __kernel_timespec){.tv_sec = 100, .tv_nsec = 500000000}, 0);
}

static void wait_with_short_timeout(void)
{
    wait_with_timeout((struct __kernel_timespec){.tv_nsec = 250000000}, 0);
}

static void wait_with_absolute_timeout(void)
{
    struct timespec now;
    REQUIRE(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
    wait_with_timeout((struct __kernel_timespec){.tv_sec = now.tv_sec + 10L * HOUR_SECONDS},
                      ENTER_ABS_TIMER);
}

static void wait_with_minimum_wait(void)
{
    int ring = create_ring_polling_input();
    announce_reached();
    wait_for_completions(ring, 0, &(struct wait_argument){.min_wait_usec = 90000000});
}

/* A timeout request is in flight, and the ring's fdinfo does not list it. */
static void wait_for_timeout_request(void)
{
    const struct __kernel_timespec timeout = {.tv_sec = HOUR_SECONDS};
    int ring = create_ring(
        &(struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&timeout, .len = 1});
    announce_reached();
    wait_for_completions(ring, 0, nullptr);
}

/* A splice always runs in one of the kernel's worker threads, where this one blocks. */
static void wait_for_kernel_worker(void)
{
    int source[2];
    int sink[2];
    REQUIRE(pipe(source) == 0 && pipe(sink) == 0);
    int ring = create_ring(&(struct io_uring_sqe){.opcode = IORING_OP_SPLICE,
                                                  .splice_fd_in = source[0],
                                                  .splice_off_in = UINT64_MAX,
                                                  .fd = sink[1],
                                                  .off = UINT64_MAX,
                                                  .len = 1});
    announce_reached();
    wait_for_completions(ring, 0, nullptr);
}

static void *lock_buffer(void *)
{
    pthread_mutex_lock(&buffer_lock);
    return nullptr;
}

static void wait_holding_mutex(void)
{
    pthread_mutex_lock(&buffer_lock);
    start_thread("consumer", lock_buffer, nullptr);
    wait_for_input();
}

static void *lock_buffer_twice(void *)
{
    lock_buffer(nullptr);
    announce_stuck();
    return lock_buffer(nullptr);
}

/* An event loop that could still be woken does not excuse another thread's deadlock. */
static void wait_beside_deadlock(void)
{
    int ring = create_ring_polling_input();
    start_thread("consumer", lock_buffer_twice, nullptr);
    wait_for_completions(ring, 0, nullptr);
}

const struct scenario scenarios[] = {
    {"idle-loop", wait_for_input},
    {"null-timeout", wait_with_null_timeout},
    {"long-timeout", wait_with_long_timeout},
    {"short-timeout", wait_with_short_timeout},
    {"absolute-timeout", wait_with_absolute_timeout},
    {"minimum-wait", wait_with_minimum_wait},
    {"timeout-request", wait_for_timeout_request},
    {"kernel-worker", wait_for_kernel_worker},
    {"mutex-holder", wait_holding_mutex},
    {"deadlock-beside-loop", wait_beside_deadlock},
    {},
};
