/* Behaves from outside as libcuda is reported to: a wait spins, beside helper threads that poll. */
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <time.h>

int cuInit(unsigned flags);
int cuCtxSynchronize(void);

static volatile unsigned completed;

static void *handle_events(void *unused)
{
    struct pollfd events = {.fd = eventfd(0, EFD_CLOEXEC), .events = POLLIN};

    while (poll(&events, 1, 100) == 0)
        ;
    return unused;
}

static void *wake_now_and_then(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    static volatile unsigned rounds;

    pthread_mutex_lock(&lock);
    while (pthread_cond_timedwait(&never, &lock, &(struct timespec){time(nullptr) + 1, 0}) != 0)
        rounds = rounds + 1;
    return unused;
}

int cuInit(unsigned flags)
{
    pthread_t thread;

    return (int)flags + pthread_create(&thread, nullptr, handle_events, nullptr) +
           pthread_create(&thread, nullptr, wake_now_and_then, nullptr);
}

int cuCtxSynchronize(void)
{
    struct timespec now;

    while (!completed)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return 0;
}
