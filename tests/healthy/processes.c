// Stopped, traced, abandoned and supervised child processes.
#include "cases.h"

#include <poll.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <termios.h>

static pid_t supervised_child;

static void continue_from_handler(int)
{
    kill(supervised_child, SIGCONT);
}

static pid_t start_deadlocked_child(void)
{
    pid_t child = fork_process();
    if (child == 0) {
        start_deadlocked_threads();
        block_forever();
    }
    return child;
}

DEFINE_CASE(stopped_child_continued_by_handler)
{
    supervised_child = fork_process();
    if (supervised_child == 0) {
        raise(SIGSTOP);
        _exit(0);
    }
    install_handler(SIGALRM, continue_from_handler);
    alarm(DURATION_SECONDS);
    reap_child(supervised_child);
}

// No process is runnable or in a timed wait: a POSIX timer delivers SIGCONT.
DEFINE_CASE(stopped_until_own_timer)
{
    pid_t child = fork_process();
    if (child == 0) {
        timer_t timer;
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
        struct itimerspec expiration = {.it_value.tv_sec = DURATION_SECONDS};
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
        CHECK(timer_settime(timer, 0, &expiration, nullptr) == 0);
        raise(SIGSTOP);
        _exit(0);
    }
    reap_child(child);
}

DEFINE_CASE(child_in_ptrace_stop)
{
    pid_t child = fork_process();
    if (child == 0) {
        CHECK(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0);
        raise(SIGSTOP);
        _exit(0);
    }
    CHECK(waitpid(child, nullptr, 0) == child);
    sleep_seconds(DURATION_SECONDS);
    CHECK(ptrace(PTRACE_DETACH, child, nullptr, nullptr) == 0);
    reap_child(child);
}

// The parent is in uninterruptible sleep until the child exits.
DEFINE_CASE(vfork_slow_child)
{
    pid_t child = vfork();
    if (child == 0) {
        sleep_seconds(DURATION_SECONDS);
        _exit(0);
    }
    reap_child(child);
}

// The spawned child blocks opening the FIFO before exec, which also blocks the parent.
DEFINE_CASE(posix_spawn_opens_fifo)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    pid_t writer = fork_process();
    if (writer == 0) {
        sleep_seconds(DURATION_SECONDS);
        _exit(open("fifo", O_WRONLY) < 0);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "fifo", O_RDONLY, 0);
    pid_t reader;
    CHECK(posix_spawnp(&reader, "cat", &actions, nullptr, (char *[]){"cat", nullptr}, environ) ==
          0);
    reap_child(reader);
    reap_child(writer);
}

DEFINE_CASE(watchdog_kills_deadlocked_child)
{
    pid_t child = start_deadlocked_child();
    struct pollfd request = {.fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN};
    CHECK(TEMP_FAILURE_RETRY(poll(&request, 1, DURATION_SECONDS * 1000)) == 0);
    kill_child(child);
}

// A pending alarm survives exec, so the timer is absent from the running program's code.
DEFINE_CASE(alarm_inherited_across_exec)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    pid_t child = fork_process();
    if (child == 0) {
        alarm(DURATION_SECONDS);
        execlp("cat", "cat", "fifo", nullptr);
        _exit(127);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGALRM);
}

// The grandchild is reparented, so the only process that progresses is not a descendant.
DEFINE_CASE(daemon_creates_watched_file)
{
    int watcher = inotify_init();
    int descriptors[2];
    char buffer[4096];
    CHECK(inotify_add_watch(watcher, ".", IN_CREATE) >= 0);
    CHECK(pipe(descriptors) == 0);
    pid_t child = fork_process();
    if (child == 0) {
        close(watcher);
        CHECK(daemon(1, 0) == 0);
        sleep_seconds(DURATION_SECONDS);
        _exit(creat("done", 0600) < 0);
    }
    close(descriptors[1]);
    reap_child(child);
    CHECK(read(watcher, buffer, sizeof buffer) > 0);
    // End of file shows that the daemon has exited.
    CHECK(read(descriptors[0], buffer, 1) == 0);
}

DEFINE_CASE(parent_death_signal)
{
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    if (fork_process() == 0) {
        if (fork_process() == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            start_deadlocked_threads();
            block_forever();
        }
        sleep_seconds(DURATION_SECONDS);
        _exit(0);
    }
    while (wait(nullptr) > 0) {
    }
}

// /proc/locks shows a process that waits for its own lock.
DEFINE_CASE(flock_inherited_by_child)
{
    int inherited = open("lock", O_RDWR | O_CREAT, 0600);
    CHECK(flock(inherited, LOCK_EX) == 0);
    pid_t child = start_sleeping_child();
    close(inherited);
    CHECK(flock(open("lock", O_RDWR), LOCK_EX) == 0);
    reap_child(child);
}

// VTIME is terminal state, so the arguments of read do not show the timeout.
DEFINE_CASE(terminal_read_timeout)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(master >= 0 && unlockpt(master) == 0);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios attributes = {};
    char byte;
    CHECK(tcgetattr(terminal, &attributes) == 0);
    cfmakeraw(&attributes);
    attributes.c_cc[VMIN] = 0;
    attributes.c_cc[VTIME] = DURATION_SECONDS * 10;
    CHECK(tcsetattr(terminal, TCSANOW, &attributes) == 0);
    CHECK(read(terminal, &byte, 1) == 0);
}
