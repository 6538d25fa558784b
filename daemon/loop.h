/* The daemon's event loop. */
#pragma once

#include "daemon/daemon.h"

/* Returns when it gets SIGTERM or SIGINT, which the caller has blocked. */
bool loop_run(Daemon *daemon, GError **error);
