/* Which signals a program is waiting to handle, as opposed to its libraries' crash handlers. */
#pragma once

#include "lib/model/snapshot.h"
#include "probes/probes.h"

/* Sets the process's awaited signals and whether it has a timer. */
void handlers_read(Snapshot *snapshot, Process *process, const Probes *probes);
