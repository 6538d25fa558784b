/* Prometheus metrics, in a file for node_exporter's textfile collector. */
#pragma once

#include "daemon/daemon.h"

/* All three do nothing unless the config names a directory. */
bool metrics_start(Daemon *daemon, GError **error);
/* Rewrites the file if an incident has begun or ended, or if it is getting old. */
void metrics_refresh(Daemon *daemon, double now);
/* Removes the file, so that no alert outlives the daemon that could end it. */
void metrics_stop(const Daemon *daemon);
