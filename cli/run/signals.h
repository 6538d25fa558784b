/* Takes the signals that are meant for the command, and tells which have yet to reach it. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/types.h>

/* The command shares our process group, and a signal does not say whether it was sent to that or to
 * us alone. So a third member, the monitor, reports which signals it received too. */
typedef struct {
    int fd;
    sigset_t original_mask;
    pid_t monitor_pid; /* 0 if there is none. */
    int monitor_socket;
} Signals;

/* To be called before any thread or descriptor is made. `last_argument` is that of main's argv. */
void signals_start(Signals *signals, char *last_argument);
/* Whether the sender of `info` has signalled the command too. */
bool signals_has_reached(const Signals *signals, const struct signalfd_siginfo *info,
                         pid_t command);
void signals_stop_monitor(Signals *signals);
/* Ends this process by the signal in the wait status `status`, if any; else returns the exit code.
 */
int signals_exit_as(int status);
