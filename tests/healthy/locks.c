// Lock graphs that have a cycle or no live owner, and still resolve.
#include "cases.h"

#include <linux/futex.h>

static pthread_mutex_t mutexes[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t barrier;

// POSIX leaves an unlock by a non-owner undefined; glibc's default mutex type permits it.
static void *unlock_after_sleep(void *mutex)
{
    sleep_seconds(DURATION_SECONDS);
    pthread_mutex_unlock(mutex);
    return nullptr;
}

static void *lock_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
    return nullptr;
}

static void unlock_from_handler(int)
{
    pthread_mutex_unlock(&mutexes[0]);
}

static pthread_mutex_t *create_shared_mutex(int robustness, int protocol)
{
    pthread_mutex_t *mutex = map_shared(sizeof(pthread_mutex_t));
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, robustness);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(mutex, &attributes) == 0);
    return mutex;
}

DEFINE_CASE(mutex_as_semaphore)
{
    lock_mutex(&mutexes[0]);
    start_thread(unlock_after_sleep, &mutexes[0]);
    lock_mutex(&mutexes[0]);
}

DEFINE_CASE(mutex_unlocked_by_handler)
{
    install_handler(SIGALRM, unlock_from_handler);
    lock_mutex(&mutexes[0]);
    alarm(DURATION_SECONDS);
    lock_mutex(&mutexes[0]);
}

DEFINE_CASE(mutex_owner_exited)
{
    join_thread(start_thread(lock_mutex, &mutexes[0]));
    start_thread(unlock_after_sleep, &mutexes[0]);
    lock_mutex(&mutexes[0]);
}

DEFINE_CASE(mutex_unlocked_by_process)
{
    pthread_mutex_t *mutex = create_shared_mutex(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
    lock_mutex(mutex);
    pid_t child = fork_process();
    if (child == 0) {
        unlock_after_sleep(mutex);
        _exit(0);
    }
    lock_mutex(mutex);
    reap_child(child);
}

static void *lock_in_reverse_order(void *)
{
    lock_mutex(&mutexes[1]);
    pthread_barrier_wait(&barrier);
    lock_mutex(&mutexes[0]);
    pthread_mutex_unlock(&mutexes[0]);
    pthread_mutex_unlock(&mutexes[1]);
    return nullptr;
}

// Returns with mutexes[0] held by the caller and mutexes[1] by the new thread.
static pthread_t start_lock_inversion(void)
{
    pthread_barrier_init(&barrier, nullptr, 2);
    lock_mutex(&mutexes[0]);
    pthread_t thread = start_thread(lock_in_reverse_order, nullptr);
    pthread_barrier_wait(&barrier);
    return thread;
}

DEFINE_CASE(timed_lock_inversion)
{
    pthread_t thread = start_lock_inversion();
    struct timespec deadline = get_deadline(CLOCK_REALTIME, DURATION_SECONDS);
    CHECK(pthread_mutex_timedlock(&mutexes[1], &deadline) == ETIMEDOUT);
    pthread_mutex_unlock(&mutexes[0]);
    join_thread(thread);
}

DEFINE_CASE(trylock_inversion)
{
    pthread_t thread = start_lock_inversion();
    for (int attempt = 0; attempt < DURATION_SECONDS; attempt++) {
        CHECK(pthread_mutex_trylock(&mutexes[1]) == EBUSY);
        sleep_seconds(1);
    }
    pthread_mutex_unlock(&mutexes[0]);
    join_thread(thread);
}

DEFINE_CASE(inversion_resolved_by_third_thread)
{
    pthread_t thread = start_lock_inversion();
    start_thread(unlock_after_sleep, &mutexes[0]);
    lock_mutex(&mutexes[1]);
    join_thread(thread);
}

// The owner never unlocks: SIGALRM's default action terminates it.
DEFINE_CASE(robust_mutex_owner_terminated)
{
    pthread_mutex_t *mutex = create_shared_mutex(PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_INHERIT);
    sem_t *locked = map_shared(sizeof *locked);
    sem_init(locked, 1, 0);
    pid_t child = fork_process();
    if (child == 0) {
        lock_mutex(mutex);
        sem_post(locked);
        alarm(DURATION_SECONDS);
        block_forever();
    }
    CHECK(TEMP_FAILURE_RETRY(sem_wait(locked)) == 0);
    CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD);
    CHECK(waitpid(child, nullptr, 0) == child);
}

DEFINE_CASE(rwlock_timed_upgrade)
{
    static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    struct timespec deadline = get_deadline(CLOCK_MONOTONIC, DURATION_SECONDS);
    pthread_rwlock_rdlock(&lock);
    CHECK(pthread_rwlock_clockwrlock(&lock, CLOCK_MONOTONIC, &deadline) == ETIMEDOUT);
}

DEFINE_CASE(timed_join_cycle)
{
    lock_mutex(&mutexes[0]);
    pthread_t thread = start_thread(lock_mutex, &mutexes[0]);
    struct timespec deadline = get_deadline(CLOCK_REALTIME, DURATION_SECONDS);
    CHECK(pthread_timedjoin_np(thread, nullptr, &deadline) == ETIMEDOUT);
    pthread_mutex_unlock(&mutexes[0]);
    join_thread(thread);
}

DEFINE_CASE(leaked_deadlocked_threads)
{
    start_deadlocked_threads();
    sleep_seconds(DURATION_SECONDS);
}

DEFINE_CASE(leaked_deadlock_beside_computation)
{
    start_deadlocked_threads();
    compute_for_seconds(DURATION_SECONDS);
}

static void *exit_after_sleep(void *)
{
    sleep_seconds(DURATION_SECONDS);
    exit(0);
}

// The thread group leader is a zombie for the whole run.
DEFINE_CASE(main_thread_exited)
{
    start_thread(exit_after_sleep, nullptr);
    pthread_exit(nullptr);
}

// After SIGCONT, the kernel resumes the timed wait as restart_syscall.
DEFINE_CASE(futex_timeout_restarted)
{
    pid_t child = fork_process();
    if (child == 0) {
        uint32_t word = 0;
        struct timespec timeout = {.tv_sec = DURATION_SECONDS};
        syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout);
        _exit(errno != ETIMEDOUT);
    }
    usleep(300'000);
    kill(child, SIGSTOP);
    CHECK(waitpid(child, nullptr, WUNTRACED) == child);
    kill(child, SIGCONT);
    reap_child(child);
}
