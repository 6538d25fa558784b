/* What /proc/PID/stat says of a process. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/redact.h"

typedef struct {
    char name[64];
    char comm[TASK_NAME_SIZE]; /* The unredacted name: for matching, never for output. */
    char state;
    pid_t parent;
    bool is_kernel_thread;
    bool forked_without_exec;
    int thread_count;
    uint64_t start_ticks; /* With the pid and the boot id, names one process for good. */
    bool is_32_bit;
    uint64_t blocked_signals;
    int exit_status;
} ProcStat;
