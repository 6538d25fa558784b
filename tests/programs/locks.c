/* Deadlocks among the threads of one process. */
#include "test_program.h"

#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    POOL_WORKERS = 8,
    UNCACHED_ALLOCATION = 20000
};

static pthread_mutex_t scene_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t texture_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t scene_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t texture_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void lock_scene(void)
{
    pthread_mutex_lock(&scene_lock);
}

static void lock_texture(void)
{
    pthread_mutex_lock(&texture_lock);
}

static void write_scene(void)
{
    pthread_rwlock_wrlock(&scene_rwlock);
}

static void write_texture(void)
{
    pthread_rwlock_wrlock(&texture_rwlock);
}

static void read_texture(void)
{
    pthread_rwlock_rdlock(&texture_rwlock);
}

static void lock_stream(void)
{
    flockfile(stderr);
}

struct lock_order {
    void (*first)(void);
    void (*second)(void);
};

static void *lock_in_order(void *argument)
{
    const struct lock_order *order = argument;

    order->first();
    announce_culprit();
    if (pthread_barrier_wait(&both_hold_one) != 0)
        announce_reached();
    order->second();
    give_up("got both locks");
}

static void cross(struct lock_order upload, struct lock_order draw)
{
    pthread_barrier_init(&both_hold_one, nullptr, 2);
    start_thread("upload", lock_in_order, &upload);
    start_thread("draw", lock_in_order, &draw);
    keep_working();
}

static void cross_mutexes(void)
{
    cross((struct lock_order){lock_scene, lock_texture},
          (struct lock_order){lock_texture, lock_scene});
}

static void cross_mutexes_with(int (*set)(pthread_mutexattr_t *, int), int value)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    REQUIRE(set(&attributes, value) == 0);
    REQUIRE(pthread_mutex_init(&scene_lock, &attributes) == 0);
    REQUIRE(pthread_mutex_init(&texture_lock, &attributes) == 0);
    cross_mutexes();
}

static void cross_recursive_mutexes(void)
{
    cross_mutexes_with(pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
}

static void cross_robust_mutexes(void)
{
    cross_mutexes_with(pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
}

/* The kernel refuses the wait that would close this cycle, and glibc then parks that thread on a
 * dummy futex on its own stack. */
static void cross_inheriting_mutexes(void)
{
    cross_mutexes_with(pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
}

static void cross_rwlocks(void)
{
    cross((struct lock_order){write_scene, read_texture},
          (struct lock_order){write_texture, write_scene});
}

static void cross_stream_and_mutex(void)
{
    cross((struct lock_order){lock_scene, lock_stream},
          (struct lock_order){lock_stream, lock_scene});
}

static pthread_t joined_thread;

static void offer_join(void)
{
    joined_thread = pthread_self();
}

static void join_other(void)
{
    pthread_join(joined_thread, nullptr);
}

static void cross_join_and_mutex(void)
{
    cross((struct lock_order){lock_scene, join_other}, (struct lock_order){offer_join, lock_scene});
}

static void upgrade_read_lock(void)
{
    read_texture();
    announce_stuck();
    write_texture();
}

static void *run_texture_writer(void *)
{
    write_texture();
    return nullptr;
}

static void read_behind_writer(void)
{
    texture_rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    read_texture();
    start_thread("writer", run_texture_writer, nullptr);
    /* A read lock is refused once the writer waits. */
    while (pthread_rwlock_tryrdlock(&texture_rwlock) == 0)
        pthread_rwlock_unlock(&texture_rwlock);
    announce_reached();
    read_texture();
}

static OWN_FRAME void lock_in_handler(int number)
{
    (void)number;
    announce_stuck();
    lock_scene();
    _exit(1);
}

static OWN_FRAME void crash_holding_mutex(void)
{
    signal(SIGSEGV, lock_in_handler);
    lock_scene();
    raise(SIGSEGV);
    _exit(1);
}

static void *volatile allocation;

static OWN_FRAME void allocate_in_handler(int number)
{
    (void)number;
    announce_stuck();
    allocation = malloc(UNCACHED_ALLOCATION);
    _exit(1);
}

static void format_time_in_handler(int number)
{
    struct tm parts;

    announce_stuck();
    localtime_r(&(time_t){number}, &parts);
    _exit(1);
}

static void crash_inside_localtime(void)
{
    struct tm *volatile nowhere = (struct tm *)sizeof *nowhere;

    signal(SIGSEGV, format_time_in_handler);
    localtime_r(&(time_t){}, nowhere);
}

static pthread_cond_t job_queued = PTHREAD_COND_INITIALIZER;
static pthread_cond_t task_done = PTHREAD_COND_INITIALIZER;

static OWN_FRAME void *wait_for_job(void *unused)
{
    lock_scene();
    while (pthread_cond_wait(&job_queued, &scene_lock) == 0)
        ;
    return unused;
}

static void start_pool(void)
{
    for (int i = 0; i < POOL_WORKERS; i++)
        start_thread("worker", wait_for_job, nullptr);
}

/* glibc notices the second free, and aborts, while it holds the arena's lock. */
static OWN_FRAME void crash_inside_free(void)
{
    start_pool(); /* A lone thread takes no malloc locks. */
    signal(SIGABRT, allocate_in_handler);
    allocation = malloc(UNCACHED_ALLOCATION);
    free(allocation);
    free(allocation); // NOLINT(clang-analyzer-unix.Malloc): the bug on show
    _exit(1);
}

static OWN_FRAME void wait_for_lost_task(void)
{
    start_pool();
    lock_scene();
    announce_stuck();
    while (pthread_cond_wait(&task_done, &scene_lock) == 0)
        ;
}

static void wait_for_lost_post(void)
{
    static sem_t finished;

    start_pool();
    sem_init(&finished, 0, 0);
    announce_stuck();
    sem_wait(&finished);
}

static void wait_at_short_barrier(void)
{
    static pthread_barrier_t frame_barrier;

    start_pool();
    pthread_barrier_init(&frame_barrier, nullptr, 2);
    announce_stuck();
    pthread_barrier_wait(&frame_barrier);
}

static void *exit_holding_mutex(void *unused)
{
    lock_scene();
    return unused;
}

static void *want_mutex(void *unused)
{
    announce_stuck();
    lock_scene();
    return unused;
}

static void outlive_owner(void)
{
    pthread_join(start_thread("owner", exit_holding_mutex, nullptr), nullptr);
    start_thread("waiter", want_mutex, nullptr);
    keep_working();
}

const struct scenario scenarios[] = {
    {"mutex-order", cross_mutexes},
    {"recursive-mutex-order", cross_recursive_mutexes},
    {"robust-mutex-order", cross_robust_mutexes},
    {"inheriting-mutex-order", cross_inheriting_mutexes},
    {"rwlock-order", cross_rwlocks},
    {"stdio-lock-order", cross_stream_and_mutex},
    {"join-holding-mutex", cross_join_and_mutex},
    {"read-lock-upgrade", upgrade_read_lock},
    {"reader-behind-writer", read_behind_writer},
    {"handler-locks", crash_holding_mutex},
    {"handler-allocates", crash_inside_free},
    {"handler-formats-time", crash_inside_localtime},
    {"lost-task", wait_for_lost_task},
    {"lost-post", wait_for_lost_post},
    {"short-barrier", wait_at_short_barrier},
    {"owner-exited", outlive_owner},
    {nullptr, nullptr},
};
