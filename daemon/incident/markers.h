/* A hidden file in the store for each open incident, so that a daemon that restarts does not save
 * it again. */
#pragma once

#include "daemon/incident/incidents.h"

void markers_load(Daemon *daemon);
void marker_write(const Incident *incident);
void marker_remove(const Daemon *daemon, pid_t pid);
/* Whether the previous daemon saved this very hang. */
bool marker_exists(const Daemon *daemon, const DiagnosisSummary *diagnosis);
/* Transfers the marker, which has "bundle" and "summary", to the caller. */
json_t *marker_take(Daemon *daemon, pid_t pid);
/* Forgets those whose hang has not been found again soon after the start. */
void markers_expire(Daemon *daemon, double now);
