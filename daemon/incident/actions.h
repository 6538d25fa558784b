/* The command that the config asks for once an incident is saved. */
#pragma once

#include "daemon/incident/incidents.h"

void actions_run_command(const Incident *incident);
/* Collects commands that have ended, and kills those that are late. */
void actions_poll(Daemon *daemon, double now);
