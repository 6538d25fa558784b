/* Hangs that span a parent and its child. */
#include "test_program.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static void relock(void)
{
    pthread_mutex_lock(&cache_lock);
    announce_stuck();
    pthread_mutex_lock(&cache_lock);
}

static pthread_barrier_t around_fork;

static void *hold_lock_across_fork(void *unused)
{
    pthread_mutex_lock(&cache_lock);
    pthread_barrier_wait(&around_fork);
    pthread_barrier_wait(&around_fork);
    pthread_mutex_unlock(&cache_lock);
    keep_working();
    return unused;
}

static void fork_with_lock_held(void)
{
    pthread_barrier_init(&around_fork, nullptr, 2);
    start_thread("cache", hold_lock_across_fork, nullptr);
    pthread_barrier_wait(&around_fork);
    pid_t child = fork_child();
    if (child == 0) {
        announce_stuck();
        pthread_mutex_lock(&cache_lock);
        give_up("got the lock");
    }
    pthread_barrier_wait(&around_fork);
    waitpid(child, nullptr, 0);
}

static void wait_before_reading(int reader, int writer)
{
    static const char output[4096];

    announce_culprit();
    pid_t child = fork_child();
    if (child == 0) {
        close(reader);
        announce_stuck();
        while (write(writer, output, sizeof output) > 0)
            ;
        give_up("write");
    }
    close(writer);
    waitpid(child, nullptr, 0);
}

static void fill_pipe(void)
{
    int ends[2];

    REQUIRE(pipe(ends) == 0);
    wait_before_reading(ends[0], ends[1]);
}

static void fill_socket(void)
{
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    wait_before_reading(ends[0], ends[1]);
}

static void poll_own_pipe(void)
{
    int ends[2];

    REQUIRE(pipe(ends) == 0);
    announce_stuck();
    poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1);
}

static int open_lock_file(void)
{
    int file = open(scenario_argument(), O_RDWR | O_CREAT, 0600);

    REQUIRE(file >= 0);
    return file;
}

static void take_flock(void)
{
    REQUIRE(flock(open_lock_file(), LOCK_EX) == 0);
}

static void take_record_lock(void)
{
    REQUIRE(fcntl(open_lock_file(), F_SETLKW, &(struct flock){.l_type = F_WRLCK}) == 0);
}

/* The holder execs, so it is no GPU client and can be found only through the lock. */
static void queue_behind_stuck_holder(void (*take_lock)(void))
{
    int until_exec[2];
    char byte;

    REQUIRE(pipe2(until_exec, O_CLOEXEC) == 0);
    if (fork_child() == 0) {
        take_lock();
        exec_scenario("relock");
    }
    close(until_exec[1]);
    REQUIRE(read(until_exec[0], &byte, 1) == 0);
    take_lock();
}

static void wait_for_flock(void)
{
    queue_behind_stuck_holder(take_flock);
}

static void take_flock_twice(void)
{
    take_flock();
    announce_stuck();
    take_flock();
}

static void wait_for_record_lock(void)
{
    queue_behind_stuck_holder(take_record_lock);
}

/* A background process that sets terminal modes is stopped by SIGTTOU. */
static void wait_for_background_helper(void)
{
    int master;
    int terminal;
    struct termios modes;

    setsid();
    REQUIRE(openpty(&master, &terminal, nullptr, nullptr, nullptr) == 0);
    REQUIRE(ioctl(terminal, TIOCSCTTY, 0) == 0 && tcgetattr(terminal, &modes) == 0);
    pid_t child = fork_child();
    if (child == 0) {
        setpgid(0, 0);
        signal(SIGTTOU, SIG_DFL);
        announce_stuck();
        tcsetattr(terminal, TCSANOW, &modes);
        give_up("was not stopped");
    }
    waitpid(child, nullptr, 0);
}

const struct scenario scenarios[] = {
    {"relock", relock},
    {"fork-with-lock-held", fork_with_lock_held},
    {"full-pipe", fill_pipe},
    {"full-socket", fill_socket},
    {"poll-own-pipe", poll_own_pipe},
    {"flock", wait_for_flock},
    {"flock-twice", take_flock_twice},
    {"record-lock", wait_for_record_lock},
    {"background-helper", wait_for_background_helper},
    {nullptr, nullptr},
};
