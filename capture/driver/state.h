/* The drivers' state, for a bundle. */
#pragma once

#include "lib/model/snapshot.h"

/* `reader` gets only what says nothing of other users. */
void driver_state_gather(Snapshot *snapshot, Process *subject, uid_t reader);
