// Runs the C case named by argv[1].
#include "cases.h"

#include <string.h>

constexpr size_t MAX_CASE_COUNT = 128;

static struct {
    const char *name;
    void (*function)(void);
} cases[MAX_CASE_COUNT];
static size_t case_count;

void register_case(const char *name, void (*function)(void))
{
    CHECK(case_count < MAX_CASE_COUNT);
    cases[case_count].name = name;
    cases[case_count++].function = function;
}

double read_clock(clockid_t clock_id)
{
    struct timespec now = get_deadline(clock_id, 0);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct timespec get_deadline(clockid_t clock_id, int seconds)
{
    struct timespec deadline = {};
    CHECK(clock_gettime(clock_id, &deadline) == 0);
    deadline.tv_sec += seconds;
    return deadline;
}

void sleep_seconds(int seconds)
{
    struct timespec deadline = get_deadline(CLOCK_MONOTONIC, seconds);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr) == EINTR) {
    }
}

void compute_for_seconds(int seconds)
{
    double deadline = read_clock(CLOCK_MONOTONIC) + seconds;
    volatile uint64_t state = 1;
    while (read_clock(CLOCK_MONOTONIC) < deadline)
        for (int index = 0; index < 1'000'000; index++)
            state = state * 6364136223846793005U + 1;
}

void block_forever(void)
{
    for (;;)
        pause();
}

void install_handler(int signal_number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    CHECK(sigaction(signal_number, &action, nullptr) == 0);
}

void *map_shared(size_t size)
{
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, function, argument) == 0);
    return thread;
}

void join_thread(pthread_t thread)
{
    CHECK(pthread_join(thread, nullptr) == 0);
}

pid_t fork_process(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    return child;
}

pid_t start_sleeping_child(void)
{
    pid_t child = fork_process();
    if (child == 0) {
        sleep_seconds(DURATION_SECONDS);
        _exit(0);
    }
    return child;
}

void reap_child(pid_t child)
{
    int status = 0;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
}

void kill_child(pid_t child)
{
    CHECK(kill(child, SIGKILL) == 0);
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0)) == child);
}

static pthread_mutex_t deadlock_mutexes[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t deadlock_barrier;

static void *lock_both_mutexes(void *argument)
{
    uintptr_t index = (uintptr_t)argument;
    pthread_mutex_lock(&deadlock_mutexes[index]);
    pthread_barrier_wait(&deadlock_barrier);
    pthread_mutex_lock(&deadlock_mutexes[1 - index]);
    return nullptr;
}

void start_deadlocked_threads(void)
{
    pthread_barrier_init(&deadlock_barrier, nullptr, 3);
    start_thread(lock_both_mutexes, (void *)0);
    start_thread(lock_both_mutexes, (void *)1);
    pthread_barrier_wait(&deadlock_barrier);
}

int main(int argc, char **argv)
{
    for (size_t index = 0; argc == 2 && index < case_count; index++) {
        if (strcmp(cases[index].name, argv[1]) == 0) {
            cases[index].function();
            return 0;
        }
    }
    fprintf(stderr, "usage: %s CASE\n", argv[0]);
    return 2;
}
