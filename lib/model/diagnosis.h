/* The result of diagnosis, as data. It points into its snapshot. Only report/ puts it into words.
 */
#pragma once

#include "lib/model/verdict.h"
#include "lib/model/wait-graph.h"

/* What a rule found, which decides how its verdict is worded. */
typedef enum {
    CAUSE_WORKING,
    CAUSE_IDLE,
    CAUSE_POLLS_PATH,
    CAUSE_POLLS_INPUT,
    CAUSE_AWAITS_RANKS,
    CAUSE_AWAITS_BUS_REPLY,
    CAUSE_STOPPED,
    CAUSE_CYCLE,
    CAUSE_OWNER_GONE,
    CAUSE_NO_WAKER,
    /* In these, `witness` is the critical thread, and nothing that it depends on advances. */
    CAUSE_EVENT_LOOP,
    CAUSE_HELD_LOCK,
    CAUSE_STOPPED_CYCLE, /* What used to wake it is `waker`. */
    CAUSE_WAKE_CYCLE,    /* Threads that only ever woke one another all wait. */
    CAUSE_AWAITED_THREAD,
    CAUSE_HOUSEKEEPING,
    CAUSE_STUCK_WORKER,
    CAUSE_STALLED_STREAM,
    CAUSE_FAILED_CHILD,
    CAUSE_STALLED_WORK, /* The agent state shows that the awaited work can never start. */
    CAUSE_SPIN,
    CAUSE_GPU,
    CAUSE_CALLBACK, /* GPU work is awaited while the runtime is stuck in the program's callback. */
    CAUSE_KERNEL,
    CAUSE_DRIVER_THREAD, /* A kernel thread is stuck in the GPU's driver. */
    CAUSE_FAULT,         /* Nothing but the driver's word says that it hung. */
    CAUSE_PEER,          /* The chain ends in another process, whose verdict is `behind`. */
    CAUSE_GRAB,          /* The chain ends at the holder of an X server grab. */
    CAUSE_NOT_SERVING,   /* A display server, for none of the reasons above. */
    /* In these two, `witness` is in a D-Bus call to a service that is not hung as a whole. */
    CAUSE_BUS_HANDLER,
    CAUSE_NO_BUS_REPLY,
} Cause;

/* What a critical thread is held up by, from the least telling to the most. */
typedef enum {
    OBSTACLE_NONE,
    OBSTACLE_IDLE,    /* A connected thread that waits or ticks. */
    OBSTACLE_BLOCKED, /* A thread in a wait that is no resting place either. */
    OBSTACLE_STOPPED,
    OBSTACLE_SPIN,
    OBSTACLE_EXITED, /* A regular waker of the culprit. */
} Obstacle;

/* On one process. */
typedef struct Verdict Verdict;
struct Verdict {
    const char *rule; /* The name of the rule that gave it. */
    const Process *process;
    VerdictKind kind;
    Cause cause;
    TimeoutClass timeout_class;
    bool is_proven;
    GPtrArray *chain;    /* Node: the waits that lead to the cause, in order. */
    GPtrArray *culprits; /* Node; never empty for a hang. */
    const Process *filed_under;
    const Verdict *behind; /* For CAUSE_PEER. */

    /* Facts that only some rules give. */
    const Process *grabbed; /* The X server, if a grab is part of it. */
    const Node *callback;
    const Node *locked_out; /* Wants a lock that is held across a wait for GPU work. */
    const Node *witness; /* The thread that a verdict without culprits, or on a critical thread, is
                            about. */
    const Node *coincident_waiter; /* Began to wait when `witness` did, with no known connection. */
    Obstacle obstacle;
    const Waker *waker;
    GPtrArray *background; /* Node: the threads that move, and were not counted as progress; may be
                              NULL. */
    double quiet_seconds;  /* For how long only those have moved; 0 if not known. */
    bool blocks_window;
    bool is_working;
    bool is_owner_lost_at_fork;
    bool may_end_by_itself; /* By a timeout, or by a person's answer. */
};

typedef struct {
    Graph graph;
    const Verdict *verdict; /* On the snapshot's first process. */
    const Process *subject; /* The report's process, whose threads need no introduction. */
    GHashTable *verdicts;   /* Owns them: each judged Process to its Verdict. */
} Diagnosis;

void verdict_free(Verdict *verdict);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Verdict, verdict_free)
void diagnosis_free(Diagnosis *diagnosis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diagnosis, diagnosis_free)

/* The first one, of a hang. */
static inline const Node *verdict_get_culprit(const Verdict *verdict)
{
    return verdict->culprits->pdata[0];
}

/* The verdict at the end of the wait chain; itself if that is in its own process. */
const Verdict *verdict_get_root(const Verdict *verdict);
/* Whether a report calls it proven: a stop and a driver's fault are observed, not inferred. */
bool verdict_is_certain(const Verdict *verdict);
