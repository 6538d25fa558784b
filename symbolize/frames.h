/* Adds to a process's snapshot all that has to be parsed out of its code. */
#pragma once

#include "lib/procfs/target.h"

/* Frames, hot spots and the names of locks. */
void frames_resolve(Snapshot *snapshot, const Target *target, bool with_lines);
