// Busy waits for a slow peer.
#include "cases.h"

#include <poll.h>
#include <sched.h>
#include <sys/file.h>

// clang-tidy has no omp.h.
int omp_get_thread_num(void);

static atomic_int flag;

static void *set_flag_after_sleep(void *)
{
    sleep_seconds(DURATION_SECONDS);
    flag = 1;
    return nullptr;
}

static void *set_flag_after_computation(void *)
{
    compute_for_seconds(DURATION_SECONDS);
    flag = 1;
    return nullptr;
}

static void set_flag_from_handler(int)
{
    flag = 1;
}

DEFINE_CASE(spin_on_sleeping_thread)
{
    start_thread(set_flag_after_sleep, nullptr);
    while (!flag) {
    }
}

DEFINE_CASE(yield_to_computing_thread)
{
    start_thread(set_flag_after_computation, nullptr);
    while (!flag)
        sched_yield();
}

DEFINE_CASE(spin_on_shared_memory)
{
    atomic_int *shared_flag = map_shared(sizeof *shared_flag);
    pid_t child = fork_process();
    if (child == 0) {
        while (!*shared_flag) {
        }
        _exit(0);
    }
    sleep_seconds(DURATION_SECONDS);
    *shared_flag = 1;
    reap_child(child);
}

// The writer does not map the file and opens it only at the end.
DEFINE_CASE(spin_on_mapped_file)
{
    pid_t child = fork_process();
    if (child == 0) {
        sleep_seconds(DURATION_SECONDS);
        CHECK(write(open("flag", O_WRONLY | O_CREAT, 0600), "1", 1) == 1);
        _exit(0);
    }
    int descriptor = open("flag", O_RDWR | O_CREAT, 0600);
    CHECK(ftruncate(descriptor, 1) == 0);
    volatile char *byte = mmap(nullptr, 1, PROT_READ, MAP_SHARED, descriptor, 0);
    CHECK(byte != MAP_FAILED);
    while (*byte == 0) {
    }
    reap_child(child);
}

DEFINE_CASE(spin_on_waitpid)
{
    pid_t child = start_sleeping_child();
    while (waitpid(child, nullptr, WNOHANG) == 0) {
    }
}

DEFINE_CASE(spin_until_sigchld)
{
    install_handler(SIGCHLD, set_flag_from_handler);
    pid_t child = start_sleeping_child();
    while (!flag) {
    }
    reap_child(child);
}

DEFINE_CASE(spin_on_poll)
{
    int descriptors[2];
    CHECK(pipe(descriptors) == 0);
    pid_t child = start_sleeping_child();
    close(descriptors[1]);
    struct pollfd request = {.fd = descriptors[0], .events = POLLIN};
    while (poll(&request, 1, 0) <= 0) {
    }
    reap_child(child);
}

DEFINE_CASE(spin_on_flock)
{
    int inherited = open("lock", O_RDWR | O_CREAT, 0600);
    CHECK(flock(inherited, LOCK_EX) == 0);
    // /proc/locks names the parent as the owner, but only the child keeps the lock open.
    pid_t child = start_sleeping_child();
    close(inherited);
    int descriptor = open("lock", O_RDWR);
    while (flock(descriptor, LOCK_EX | LOCK_NB) != 0)
        usleep(100);
    reap_child(child);
}

static pthread_spinlock_t spin_lock;

static void *acquire_spin_lock(void *)
{
    pthread_spin_lock(&spin_lock);
    pthread_spin_unlock(&spin_lock);
    return nullptr;
}

DEFINE_CASE(spin_lock_sleeping_owner)
{
    pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
    pthread_spin_lock(&spin_lock);
    pthread_t thread = start_thread(acquire_spin_lock, nullptr);
    sleep_seconds(DURATION_SECONDS);
    pthread_spin_unlock(&spin_lock);
    join_thread(thread);
}

static void *spin_until_cancelled(void *)
{
    for (;;)
        pthread_testcancel();
    return nullptr;
}

DEFINE_CASE(spin_until_cancelled)
{
    pthread_t thread = start_thread(spin_until_cancelled, nullptr);
    sleep_seconds(DURATION_SECONDS);
    pthread_cancel(thread);
    join_thread(thread);
}

DEFINE_CASE(openmp_barrier)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1)
            sleep_seconds(DURATION_SECONDS);
#pragma omp barrier
    }
}

DEFINE_CASE(openmp_critical_section)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp critical
        sleep_seconds(DURATION_SECONDS / 2);
    }
}

// The idle pool spins while the main thread waits for another process.
DEFINE_CASE(openmp_serial_phase)
{
    pid_t child = start_sleeping_child();
#pragma omp parallel num_threads(2)
    flag++;
    reap_child(child);
}
