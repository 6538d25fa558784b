/* Random snapshots. Values come from small ranges, so that waits and owners often meet. */
#pragma once

#include "lib/model/snapshot.h"

/* Initializes `snapshot`. */
void snapshot_generate(Snapshot *snapshot, GRand *random);
