/* Programs that look hung until something that is already under way ends their wait. */
#include "test_program.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Well past the `stall` threshold. */
static constexpr int WAIT_SECONDS = 6;

static volatile sig_atomic_t is_done;
static pthread_mutex_t handoff = PTHREAD_MUTEX_INITIALIZER;

static void set_done(int)
{
    is_done = true;
}

static void spin_until_alarm(void)
{
    signal(SIGALRM, set_done);
    alarm(WAIT_SECONDS);
    while (!is_done)
        ;
}

static void set_done_in_thread(union sigval)
{
    is_done = true;
}

static void spin_until_timer(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = set_done_in_thread};

    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = WAIT_SECONDS}, nullptr);
    while (!is_done)
        ;
}

static void spin_on_clock(void)
{
    struct timespec start;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while (now.tv_sec - start.tv_sec < WAIT_SECONDS);
}

static void *release_later(void *)
{
    sleep(WAIT_SECONDS);
    is_done = true;
    pthread_mutex_unlock(&handoff);
    return nullptr;
}

static void spin_beside_sleeping_thread(void)
{
    pthread_mutex_lock(&handoff);
    start_thread("releaser", release_later, nullptr);
    while (!is_done)
        ;
}

static void use_mutex_as_semaphore(void)
{
    pthread_mutex_lock(&handoff);
    start_thread("releaser", release_later, nullptr);
    pthread_mutex_lock(&handoff);
}

/* The child sleeps, sets the flag that this returns, creates the file that the argument names, and
 * exits. */
static volatile int *start_sleeping_child(void)
{
    volatile int *flag =
        mmap(nullptr, sizeof(*flag), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (fork_child() == 0) {
        sleep(WAIT_SECONDS);
        *flag = 1;
        _exit(creat(scenario_argument(), 0600) < 0);
    }
    return flag;
}

static void spin_on_shared_flag(void)
{
    for (volatile int *flag = start_sleeping_child(); !*flag;)
        ;
}

static void poll_child(void)
{
    start_sleeping_child();
    while (waitpid(-1, nullptr, WNOHANG) == 0)
        sched_yield();
}

static void poll_file(void)
{
    start_sleeping_child();
    while (access(scenario_argument(), F_OK) != 0)
        ;
}

const struct scenario scenarios[] = {
    {"alarm", spin_until_alarm},
    {"timer", spin_until_timer},
    {"clock", spin_on_clock},
    {"thread", spin_beside_sleeping_thread},
    {"mutex", use_mutex_as_semaphore},
    {"shared-flag", spin_on_shared_flag},
    {"child", poll_child},
    {"file", poll_file},
    {nullptr, nullptr},
};
