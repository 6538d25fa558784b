// Loops and untimed waits that only a timer or a clock ends.
#include "cases.h"

#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/timerfd.h>

static atomic_int tick_count;
static sigjmp_buf jump_buffer;
static const struct itimerspec ONE_SHOT = {.it_value.tv_sec = DURATION_SECONDS};

static void count_tick(int)
{
    tick_count++;
}

static void jump_from_handler(int)
{
    siglongjmp(jump_buffer, 1);
}

static void exit_from_handler(int)
{
    _exit(0);
}

static void post_semaphore(union sigval value)
{
    sem_post(value.sival_ptr);
}

static void start_timer(clockid_t clock_id, struct sigevent event)
{
    timer_t timer;
    CHECK(timer_create(clock_id, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &ONE_SHOT, nullptr) == 0);
}

static sigset_t block_signal(int signal_number)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal_number);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

DEFINE_CASE(alarm_loop)
{
    install_handler(SIGALRM, count_tick);
    alarm(DURATION_SECONDS);
    while (tick_count == 0) {
    }
}

// The loop is a single jump instruction with no exit condition.
DEFINE_CASE(alarm_longjmp)
{
    if (sigsetjmp(jump_buffer, 1) != 0)
        return;
    install_handler(SIGALRM, jump_from_handler);
    alarm(DURATION_SECONDS);
    for (;;) {
    }
}

DEFINE_CASE(alarm_interrupts_own_pipe)
{
    int descriptors[2];
    char byte;
    CHECK(pipe(descriptors) == 0);
    install_handler(SIGALRM, count_tick);
    alarm(DURATION_SECONDS);
    CHECK(read(descriptors[0], &byte, 1) == -1 && errno == EINTR);
}

DEFINE_CASE(alarm_exits_deadlock)
{
    install_handler(SIGALRM, exit_from_handler);
    start_deadlocked_threads();
    alarm(DURATION_SECONDS);
    block_forever();
}

DEFINE_CASE(interval_timer_pause)
{
    struct itimerval interval = {.it_interval.tv_sec = 1, .it_value.tv_sec = 1};
    install_handler(SIGALRM, count_tick);
    CHECK(setitimer(ITIMER_REAL, &interval, nullptr) == 0);
    while (tick_count < DURATION_SECONDS)
        pause();
}

static void check_profile_deadline(int)
{
    static double deadline;
    if (deadline == 0)
        deadline = read_clock(CLOCK_MONOTONIC) + DURATION_SECONDS;
    if (read_clock(CLOCK_MONOTONIC) >= deadline)
        tick_count = 1;
}

// The handler reads the wall clock so that CPU contention does not extend the run.
DEFINE_CASE(profiling_timer_loop)
{
    struct itimerval interval = {.it_interval.tv_usec = 4000, .it_value.tv_usec = 1000};
    install_handler(SIGPROF, check_profile_deadline);
    check_profile_deadline(0);
    CHECK(setitimer(ITIMER_PROF, &interval, nullptr) == 0);
    while (tick_count == 0) {
    }
}

DEFINE_CASE(posix_timer_loop)
{
    install_handler(SIGRTMIN, count_tick);
    start_timer(CLOCK_BOOTTIME,
                (struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN});
    while (tick_count == 0) {
    }
}

DEFINE_CASE(posix_timer_thread)
{
    static sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    start_timer(CLOCK_MONOTONIC, (struct sigevent){.sigev_notify = SIGEV_THREAD,
                                                   .sigev_notify_function = post_semaphore,
                                                   .sigev_value.sival_ptr = &semaphore});
    CHECK(TEMP_FAILURE_RETRY(sem_wait(&semaphore)) == 0);
}

DEFINE_CASE(posix_timer_sigwait)
{
    sigset_t signals = block_signal(SIGUSR1);
    start_timer(CLOCK_REALTIME,
                (struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1});
    CHECK(TEMP_FAILURE_RETRY(sigwaitinfo(&signals, nullptr)) == SIGUSR1);
}

// SIGALRM has no handler and is blocked, yet it ends the wait.
DEFINE_CASE(alarm_signalfd)
{
    sigset_t signals = block_signal(SIGALRM);
    struct signalfd_siginfo information;
    int descriptor = signalfd(-1, &signals, 0);
    alarm(DURATION_SECONDS);
    CHECK(read(descriptor, &information, sizeof information) > 0);
}

DEFINE_CASE(sigpending_loop)
{
    sigset_t signals = block_signal(SIGALRM);
    alarm(DURATION_SECONDS);
    do
        sigpending(&signals);
    while (!sigismember(&signals, SIGALRM));
}

DEFINE_CASE(timerfd_nested_epoll)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    int inner = epoll_create1(0);
    int outer = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(timerfd_settime(timer, 0, &ONE_SHOT, nullptr) == 0);
    CHECK(epoll_ctl(inner, EPOLL_CTL_ADD, timer, &event) == 0);
    CHECK(epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event) == 0);
    CHECK(TEMP_FAILURE_RETRY(epoll_wait(outer, &event, 1, -1)) == 1);
}

DEFINE_CASE(timerfd_nonblocking_loop)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    uint64_t expiration_count;
    CHECK(timerfd_settime(timer, 0, &ONE_SHOT, nullptr) == 0);
    while (read(timer, &expiration_count, sizeof expiration_count) < 0)
        CHECK(errno == EAGAIN);
}

// The timeout is a socket option, so the arguments of read do not show it.
DEFINE_CASE(socket_receive_timeout)
{
    int sockets[2];
    char byte;
    struct timeval timeout = {.tv_sec = DURATION_SECONDS};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK(setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    CHECK(TEMP_FAILURE_RETRY(read(sockets[0], &byte, 1)) == -1 && errno == EAGAIN);
}

// Registers and memory change only once a second.
DEFINE_CASE(time_loop)
{
    time_t deadline = time(nullptr) + DURATION_SECONDS;
    while (time(nullptr) < deadline) {
    }
}

DEFINE_CASE(coarse_clock_loop)
{
    double deadline = read_clock(CLOCK_MONOTONIC_COARSE) + DURATION_SECONDS;
    while (read_clock(CLOCK_MONOTONIC_COARSE) < deadline) {
    }
}

static uint64_t read_cycle_counter(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t cycle_count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycle_count));
    return cycle_count;
#else
    return read_clock(CLOCK_MONOTONIC) * 1e9;
#endif
}

// Reads the clock without a system call or the vDSO.
DEFINE_CASE(cycle_counter_loop)
{
    double start_time = read_clock(CLOCK_MONOTONIC);
    uint64_t start_count = read_cycle_counter();
    sleep_seconds(1);
    double frequency =
        (double)(read_cycle_counter() - start_count) / (read_clock(CLOCK_MONOTONIC) - start_time);
    uint64_t deadline = start_count + (uint64_t)(frequency * DURATION_SECONDS);
    while (read_cycle_counter() < deadline) {
    }
}

// The whole state is one register, and the deadline is rarely checked.
DEFINE_CASE(register_only_computation)
{
    time_t deadline = time(nullptr) + DURATION_SECONDS;
    uint64_t state = 1;
    do {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    } while ((state & 0x1fffff) != 0 || time(nullptr) < deadline);
}
