/* Reads what can block for good. Each read gets a process of its own, and all run at once. */
#pragma once

#include "lib/model/snapshot.h"

typedef struct Collectors Collectors;

Collectors *collectors_new(void);
/* `name` is the result's in the bundle. Several files are joined under headings. */
void collectors_read(Collectors *collectors, const char *name, char *const *paths);
void collectors_run(Collectors *collectors, const char *name, char *const *argv);
/* Adds the results to the snapshot's driver files, and a gap for each that is late. Frees them. */
void collectors_finish(Collectors *collectors, Snapshot *snapshot, double seconds);
