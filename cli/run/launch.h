/* Starts the command and its private daemon, both as our children. */
#pragma once

#include <glib.h>
#include <signal.h>
#include <sys/types.h>

enum {
    EXIT_HUNG = 124,
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

/* With the agent switched on. `mask` is the signal mask that it is to start with. Sets
 * `failure_status` to the exit status when it returns 0. */
pid_t launch_command(char **command, const char *agent_state_socket, const sigset_t *mask,
                     int *failure_status, GError **error);
/* `channel` receives a message for each bundle that it saves. */
pid_t launch_daemon(const char *config, int *channel, GError **error);
