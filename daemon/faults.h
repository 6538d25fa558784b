/* Receives GPU faults from the kernel's log and its uevents. */
#pragma once

#include "daemon/daemon.h"

/* Does without a source that the kernel refuses. */
void faults_listen(Daemon *daemon);
