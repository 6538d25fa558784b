/* Decides when a reported hang is ended, for `run --kill` and for `kill = yes`. */
#pragma once

#include "daemon/daemon.h"

GHashTable *killing_new_table(void);
/* To be called after each sample, and after each capture. */
void killing_review_candidates(Daemon *daemon, double now);
