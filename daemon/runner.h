/* The private daemon's end of its channel to `hangwatch run`. lib/ipc/worker.h has the messages.
 * Each function does nothing in any other daemon. */
#pragma once

#include "daemon/incident/incidents.h"

void runner_listen(Daemon *daemon);
/* `error` says why the incident has no bundle. `output_fd` is the worker's, or -1. */
void runner_send_hang(const Incident *incident, const char *error, int output_fd);
void runner_send_kill(const Daemon *daemon, const char *reason);
void runner_send_location(const Daemon *daemon, pid_t pid, const char *location);
void runner_send_log(const Daemon *daemon, const char *message);
