/* What diagnosis concludes of each thread, and whom each waits on. */
#pragma once

#include "lib/model/loop.h"
#include "lib/model/snapshot.h"

/* Why a thread counts as working. */
typedef enum {
    PROGRESS_NONE,
    PROGRESS_NEW_STATES,
    PROGRESS_VECTORS,
    PROGRESS_UNOBSERVED,
    PROGRESS_MESSAGES,
    PROGRESS_EXIT,
    PROGRESS_GIL_HANDOFF,
    PROGRESS_SYSTEM_CALLS,
    PROGRESS_INTERMITTENT,
    PROGRESS_WAKE_UPS,
    PROGRESS_GPU_COMPLETIONS,
    PROGRESS_WAIT_COUNTER,
    PROGRESS_THREAD_CHURN,
    PROGRESS_MEMORY,
} Progress;

/* From the most hopeful to the least. */
typedef enum {
    STALL_UNKNOWN,
    STALL_RUNNING,
    /* Nothing that the device has been given will end these. */
    STALL_CIRCULAR_VALUE,
    STALL_UNSIGNALLED_VALUE,
    STALL_UNSUBMITTED_FENCE,
    STALL_UNSET_EVENT,
} StallKind;

typedef struct {
    StallKind kind;
    const AgentRecord *work;   /* That runs, or that waits for the object; may be NULL. */
    const AgentRecord *object; /* The event, fence or semaphore, unless work is running. */
    uint64_t value;
    double running_seconds;
    const AgentHistory *outrun_history; /* If running work has taken far longer than ever before. */
} Stall;

static inline bool stall_is_hopeless(const Stall *stall)
{
    return stall->kind > STALL_RUNNING;
}

typedef enum {
    MESSAGES_NONE, /* The thread is not polling in such a library. */
    MESSAGES_AWAITED,
    MESSAGES_MOVING,
} Messages;

typedef enum {
    CONDITION_EXITED,
    CONDITION_WORKING,
    CONDITION_LISTENING, /* Busy, polling for input. */
    CONDITION_WAKEABLE,  /* By something outside: a descriptor or a signal. */
    CONDITION_TIMED,
    CONDITION_PAUSED,  /* Awaits a signal for which it has no handler. */
    CONDITION_WAITING, /* On its owner, else on its peers, else on the rest of its process. */
    CONDITION_SPINNING,
    CONDITION_STOPPED,
    CONDITION_IN_KERNEL,
} Condition;

typedef struct Node Node;
struct Node {
    const Thread *thread;
    Condition condition;
    Progress progress;
    Messages messages;
    Loop loop;
    bool is_helper;
    const CodeLocation
        *callback; /* That a runtime's thread is in, and so counts as the program's own. */
    bool rearms;   /* Wakes by timeout, does nothing, and waits again. */
    bool awaits_only_signal; /* It would be CONDITION_WAITING, but for a handler that could end it.
                              */
    bool waits_for_gpu;
    Stall stall; /* Of that wait; for any other, of the work that is to call the program back. */
    bool owner_is_gone;
    Node *owner;
    GPtrArray *peers;           /* Process; NULL for none. */
    const Process *grabbed;     /* The X server whose grab makes the holder this node's peer. */
    const Process *bus_service; /* That is to answer its D-Bus call; may be NULL. */
    bool is_live;               /* Something could still move it. */
    bool is_on_cycle;           /* Of waits that nothing could break. */
};

typedef struct {
    const Snapshot *snapshot;
    Node *nodes; /* By thread index. */
} Graph;

void graph_clear(Graph *graph);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Graph, graph_clear)

static inline Node *graph_node(const Graph *graph, const Thread *thread)
{
    return &graph->nodes[thread->index];
}

static inline const Node *graph_get_main_node(const Graph *graph, const Process *process)
{
    return graph_node(graph, process_main_thread(process));
}
