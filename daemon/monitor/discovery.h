/* Finds the processes that are GPU clients, and notices when one becomes one. Reading a memory map
 * can block, so that is left to other threads. */
#pragma once

#include "lib/model/gpu.h"
#include "lib/model/process-stat.h"

typedef struct Discovery Discovery;

typedef struct {
    pid_t pid;
    ProcStat stat;
    uint64_t generation; /* Distinguishes processes that have had the same pid. */
    /* GPU use follows in a second result, since a hung driver blocks that read. */
    bool is_partial;
    ClientTraits *traits; /* May be NULL. */
    GArray *epolls;       /* An X server's descriptors; else NULL. */
    GpuUse *gpu_use;      /* NULL without a device. */
    double cost;          /* Seconds of CPU time. */
} Inspection;

/* With `under`, only among its descendants. */
Discovery *discovery_new(pid_t under);
void discovery_free(Discovery *discovery);
bool discovery_covers(const Discovery *discovery, pid_t pid);

/* Starts inspecting new processes, and those that may have loaded something. */
void discovery_poll(Discovery *discovery, double now);
/* Readable when an inspection has finished. */
int discovery_get_fd(const Discovery *discovery);
/* The next finished inspection, waiting up to `seconds` while any is under way; else NULL. */
Inspection *discovery_next(Discovery *discovery, double seconds);
void inspection_free(Inspection *inspection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inspection, inspection_free)
