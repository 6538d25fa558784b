/* What the daemon or the CLI asks of hangwatch-capture. */
#pragma once

#include <sys/types.h>

#include "lib/config/config.h"

typedef enum {
    TASK_STACKS_TEXT,
    TASK_STACKS_JSON,
    TASK_DUMP,
    /* These two send a summary, and go on to a bundle only if the daemon answers "save". */
    TASK_SCREEN, /* Quick, and suspicious of whatever it has no time to check. */
    TASK_CONFIRM,
} Task;

typedef struct {
    Task task;
    pid_t pid;
    uint64_t start_ticks;
    pid_t under;                 /* If not 0, only its descendants may be captured. */
    pid_t subject;               /* The process on the wait chain that the bundle is about. */
    uid_t reader;                /* Gets nothing from a process that they could not trace. */
    size_t lent_fd_count;        /* Of the daemon's probes. */
    const char *history_failure; /* Why those keep no history; else NULL. */
    const char *probes_failure;  /* Why the daemon cannot count system calls; else NULL. */
    bool with_core;
    bool with_snapshot; /* The last answer then comes with a file of JSON. */
    bool wants_location;
    double window; /* Seconds to watch for, at least. */

    /* What the daemon knows. */
    double stuck_seconds;
    bool has_served;      /* A display server has been seen in its event loop. */
    bool suspects_driver; /* A kernel thread is stuck, and this process answers for it. */
    const char *fault;    /* What its GPU's driver has lately reported; may be NULL. */
    bool fault_names_it;
    json_t *history;

    const char *store; /* If set, the worker puts the bundle there. */
    StoreLimits limits;
} Request;

json_t *request_to_json(const Request *request);
/* The caller releases `history`. */
bool request_from_json(const json_t *json, Request *request);
