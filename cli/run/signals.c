#include "cli/run/signals.h"

#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/child.h"
#include "lib/base/error.h"

static constexpr char MONITOR_NAME[] = "signal-monitor";
/* timeout(1) and systemd signal us first, and the rest of the group just after. */
static constexpr long GROUP_DELAY_NS = 30'000'000;
static constexpr int ANSWER_TIMEOUT_MS = 2000;
static constexpr double REAP_TIMEOUT_SECONDS = 1;

/* `pkill hangwatch` is meant for us alone, and must not look like a signal to the group. */
static void rename_process(char *last_argument)
{
    size_t size = (size_t)(last_argument + strlen(last_argument) - program_invocation_name);
    memset(program_invocation_name, 0, size);
    g_strlcpy(program_invocation_name, MONITOR_NAME, size);
    (void)prctl(PR_SET_NAME, MONITOR_NAME);
}

/* Answers each signal number with that number if the signal is pending, else with its negative. */
[[noreturn]] static void run_monitor(int socket, char *last_argument)
{
    sigset_t signals;
    sigfillset(&signals);
    (void)sigprocmask(SIG_SETMASK, &signals, nullptr);
    (void)dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    rename_process(last_argument);
    for (int number; read(STDIN_FILENO, &number, sizeof(number)) == sizeof(number);) {
        sigemptyset(&signals);
        sigaddset(&signals, number);
        const struct timespec delay = {.tv_nsec = GROUP_DELAY_NS};
        int answer = sigtimedwait(&signals, nullptr, &delay) == number ? number : -number;
        (void)send(STDIN_FILENO, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    _exit(0);
}

void signals_start(Signals *signals, char *last_argument)
{
    static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&handled, numbers[i]);
    /* If it were ignored, the command's status would be lost. */
    (void)signal(SIGCHLD, SIG_DFL);
    (void)sigprocmask(SIG_BLOCK, &handled, &signals->original_mask);

    int socket_fds[2] = {-1, -1};
    pid_t pid =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, socket_fds) == 0 ? fork() : -1;
    if (pid == 0) {
        close(socket_fds[0]);
        run_monitor(socket_fds[1], last_argument);
    }
    fd_clear(&socket_fds[1]);
    signals->monitor_pid = MAX(pid, 0);
    signals->monitor_socket = socket_fds[0];
    signals->fd = signalfd(-1, &handled, SFD_CLOEXEC);
}

static bool was_sent_to_group(const Signals *signals, int number)
{
    struct pollfd ready = {.fd = signals->monitor_socket, .events = POLLIN};
    int answer = 0;
    /* An answer that came too late for its own question. */
    (void)recv(ready.fd, &answer, sizeof(answer), MSG_DONTWAIT);
    return send(ready.fd, &number, sizeof(number), MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
           poll(&ready, 1, ANSWER_TIMEOUT_MS) > 0 &&
           recv(ready.fd, &answer, sizeof(answer), MSG_DONTWAIT) > 0 && answer == number;
}

bool signals_has_reached(const Signals *signals, const struct signalfd_siginfo *info, pid_t command)
{
    bool is_for_group = was_sent_to_group(signals, (int)info->ssi_signo);
    return (is_for_group && getpgid(command) == getpgrp()) || (pid_t)info->ssi_pid == command;
}

void signals_stop_monitor(Signals *signals)
{
    fd_clear(&signals->monitor_socket);
    (void)child_kill(signals->monitor_pid, REAP_TIMEOUT_SECONDS);
    signals->monitor_pid = 0;
}

int signals_exit_as(int status)
{
    if (!WIFSIGNALED(status))
        return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    /* Our core dump would replace the command's. */
    (void)prctl(PR_SET_DUMPABLE, 0);
    (void)signal(WTERMSIG(status), SIG_DFL);
    (void)sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
    (void)raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
