/* Parses a driver's state into the snapshot, without privileges. */
#pragma once

#include "lib/procfs/target.h"

/* Takes in what the collected text says: NVML's view of the device, and an X server's log. */
void driver_digest(Snapshot *snapshot, const Target *target);
