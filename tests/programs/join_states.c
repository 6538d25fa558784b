/* A join as glibc makes it from 2.43, on whichever release runs the tests. */
#include "test_program.h"

#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

static constexpr uintptr_t JOINABLE = 2;

static pthread_mutex_t scene_lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t *_Atomic join_state;

/* The first keys' values are stored in the thread's descriptor, as the real state word is. */
static void *publish_state_and_lock(void *)
{
    pthread_key_t key;
    uintptr_t *word = (uintptr_t *)pthread_self();

    REQUIRE(pthread_key_create(&key, nullptr) == 0 && pthread_setspecific(key, &key) == 0);
    while (*word != (uintptr_t)&key)
        word++;
    *word = JOINABLE;
    join_state = word;
    announce_culprit();
    pthread_mutex_lock(&scene_lock);
    return nullptr;
}

static void join_holding_mutex(void)
{
    pthread_mutex_lock(&scene_lock);
    start_thread("worker", publish_state_and_lock, nullptr);
    while (!join_state)
        sleep_milliseconds(1);
    announce_stuck();
    syscall(SYS_futex, join_state, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, JOINABLE, nullptr,
            nullptr, FUTEX_BITSET_MATCH_ANY);
}

const struct scenario scenarios[] = {
    {"join-holding-mutex", join_holding_mutex},
    {nullptr, nullptr},
};
