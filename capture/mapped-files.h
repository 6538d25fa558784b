/* Opens the files whose code a process has mapped, through its own view of the file system. */
#pragma once

#include "lib/procfs/target.h"

typedef struct Opening Opening;

/* Works in the background, since a file system may hang. NULL if there is nothing to open. */
Opening *mapped_files_start(const Target *target);
/* Gives the target its root and files. Takes `opening`, which may be NULL. */
void mapped_files_finish(Opening *opening, Target *target, Snapshot *snapshot);
