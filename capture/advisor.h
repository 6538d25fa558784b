/* Capture decides nothing. Where what to read next depends on a diagnosis, it asks its caller. */
#pragma once

#include "lib/model/loop.h"
#include "lib/model/snapshot.h"

typedef struct {
    Loop (*examine_loop)(const Thread *thread, const Clocks *clocks);
    /* By thread index. The caller frees the array. */
    bool *(*find_working_threads)(const Snapshot *snapshot);
} CaptureAdvisor;
