/* Whether a process's GPUs have anything to run for it. */
#pragma once

#include "lib/model/snapshot.h"

/* At the start of a capture and at its end. The second sets the process's device state. */
void load_read_first(Snapshot *snapshot, Process *process);
void load_read_last(Snapshot *snapshot, Process *process);
