/* What the daemon's probes remember of a thread: who has been waking it. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* A thread that has ended one wait this often is its regular waker. */
static constexpr unsigned MIN_CYCLE_COUNT = 8;
/* A pool's other workers may carry on for this long after one has died. */
static constexpr double CHILD_FAILURE_LEAD_SECONDS = 30;

typedef struct {
    pid_t tid, pid;    /* Both 0 for a timer or a device. */
    pid_t creator_tid; /* 0 if not known. */
    char name[16];     /* Only for a thread of the same process. */
    unsigned count;
    int call_number;                       /* Of the system call that it last ended, */
    uint64_t object;                       /* and that call's first argument. */
    double age_seconds, first_age_seconds; /* Of the last wake-up, and of the first. */
    double resumed_age_seconds; /* Of the first wake-up since a pause of over a second. */
    unsigned resumed_count;     /* How many came before that. */
    double longest_gap_seconds;
    bool is_for_current_wait; /* It ended the wait that the thread is now in again. */
    bool is_at_current_depth; /* Of the stack, whatever the object. */
    bool has_exited;
} Waker;

typedef struct {
    GArray *wakers;      /* Waker; NULL if there is no history. */
    pid_t creator_tid;   /* 0 if not known. */
    double age_seconds;  /* Since the thread was created, if its creator is known. */
    bool has_moved_data; /* By read or write, ever. Read only for a thread in a timed wait. */
} WakeHistory;

/* The last child of a process to be killed or to exit with an error, reaped or not. */
typedef struct {
    pid_t pid;  /* 0 if none is known. */
    int status; /* As waitpid would give it. */
    double age_seconds;
} FailedChild;
