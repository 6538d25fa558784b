/* The D-Bus interface, which docs/dbus.md describes. */
#pragma once

#include "daemon/daemon.h"

/* Connects if there is no connection, and drops one that has closed. Never waits for the bus. */
void bus_maintain_connection(Daemon *daemon, double now);
void bus_announce_incident(Daemon *daemon, pid_t pid, const char *name, const char *kind,
                           const char *bundle);
