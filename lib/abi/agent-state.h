/* What the agent keeps in a client's memory, and capture reads from outside. It
 * has a fixed size and holds no pointers. Times are CLOCK_MONOTONIC_COARSE, in nanoseconds. */
#pragma once

#include <stdint.h>

#define AGENT_STATE_FILE "hangwatch-ledger"
/* The last digit changes with the layout. */
static constexpr uint64_t AGENT_STATE_MAGIC = 0x336c77676e6168;
/* Names the abstract socket to which each agent sends its state, for `hangwatch run`. */
#define AGENT_SOCKET_VARIABLE "HANGWATCH_LEDGER_SOCKET"

enum {
    AGENT_THREADS = 256,
    AGENT_RECORDS = 32768,
    AGENT_WORK_RECORDS = 28672, /* Of those, so that a flood of commands leaves room for objects. */
    AGENT_WAITS = 4,
    AGENT_SITE_FRAMES = 4,
    AGENT_RECENT_CALLS = 8,
    AGENT_ERRORS = 8,
    AGENT_BUILDS = 4,
    AGENT_DEVICES = 8,
    AGENT_HISTORIES = 256,
    AGENT_FIFOS = 32, /* The first is never used, so that 0 stands for none. */
};

/* A record's serial number times AGENT_RECORDS, plus its index; 0 for none. One that no longer
 * matches its record is to something that has finished. */
typedef uint64_t AgentRef;

typedef struct {
    char text[40];
} AgentName;

/* Return addresses, from the first one outside the agent. */
typedef struct {
    uint64_t frames[AGENT_SITE_FRAMES];
} AgentSite;

typedef struct {
    AgentRef on;
    uint64_t value; /* For a timeline semaphore. */
} AgentWait;

/* The value of a list's first wait, if that leads to a record with more of the list. */
static constexpr uint64_t AGENT_MORE_WAITS = UINT64_MAX;

typedef enum : uint16_t {
    RECORD_FREE,
    RECORD_CONTEXT,
    RECORD_QUEUE,
    RECORD_USER_EVENT,
    RECORD_FENCE,
    RECORD_TIMELINE,
    RECORD_COMMAND,    /* Work whose completion is reported. It counts as removed from then. */
    RECORD_SUBMISSION, /* Work that is removed once the program has seen it complete. */
    RECORD_MORE_WAITS,
    RECORD_KINDS,
} RecordKind;

enum {
    FLAG_OUT_OF_ORDER = 1 << 0, /* A queue. */
    FLAG_AWAITED = 1 << 1,      /* A user event that some command waits for. */
    FLAG_RELEASED = 1 << 2,   /* An unset user event, or a busy queue, that the program released. */
    FLAG_SIGNALLED = 1 << 3,  /* A fence. */
    FLAG_SUBMITTED = 1 << 4,  /* A fence. */
    FLAG_EXTERNAL = 1 << 5,   /* A fence or semaphore that something unseen can signal. */
    FLAG_UNWATCHED = 1 << 6,  /* A command whose end nothing has been asked to report yet. */
    FLAG_ENDED = 1 << 7,      /* Work. */
    FLAG_CANCELLED = 1 << 8,  /* A failed user event, and the commands that it takes with it. */
    FLAG_CALLS_BACK = 1 << 9, /* A command on whose event the program has set a callback. */
    FLAG_BARRIER = 1 << 10, /* A command that all later ones on its queue wait for; a queue that has
                               had a barrier or marker. */
    FLAG_AFTER_ALL = 1 << 11, /* A command that waits for all earlier ones on its queue. */
    FLAG_AFTER_GAP = 1 << 12, /* Work that follows unrecorded work; a queue whose next will. */
};

typedef struct {
    AgentRef self;
    RecordKind kind;
    uint16_t fifo; /* Of a command; for a queue, the last that it used. */
    uint32_t flags;
    uint64_t number; /* Counts those of its kind, from 1. */
    uint64_t handle;
    uint32_t references;
    uint32_t launches; /* How many commands in a row this stands for. */
    uint64_t since_ns; /* When it was made; for a queue, when work last finished on it. */
    AgentRef queue;    /* Of work. */
    AgentRef link;     /* A queue's oldest submission, the next submission or command of a FIFO, and
                           a fence's or a timeline's latest. */
    AgentRef last;     /* A queue's newest work. */
    uint64_t value;    /* A timeline's, as last seen; for work, the key of its history; for a
                          queue, how much work is recorded on it; for a fence, its resets. */
    union {
        uint64_t promised; /* The highest value that a submission is to give a timeline; for a
                              queue of submissions, its device. */
        uint64_t took_ns;  /* Of work that has ended. */
        AgentRef first_cancelled; /* Of a queue of commands, while a failure is followed. */
    };
    AgentWait signal; /* The timeline that a submission signals. */
    AgentWait waits[AGENT_WAITS];
    AgentSite site;
    AgentName call;
    char name[96]; /* Of a command's kernel, or as the program named an object. */
    union {
        uint64_t untraced;     /* A timeline's highest value whose submission does not say that it
                                  signals it. */
        uint64_t old_barriers; /* How many unrecorded barriers a queue had had, before this
                                  command. */
    };
} AgentRecord;

typedef struct {
    AgentName name;
    uint64_t time_ns;
} AgentCall;

enum {
    CALL_IS_OPEN = 1 << 0,
    CALL_BLOCKS = 1 << 1,
    CALL_WAITS_FOR_ANY = 1 << 2,
    CALL_HAS_TIMEOUT = 1 << 3,
    CALL_POLLS = 1 << 4, /* The reader sets it, where it shows a run of polls as one call. */
};

/* Consecutive polls of one object that is not yet signalled. */
typedef struct {
    AgentCall first;
    uint64_t handle; /* 0 if there is none. */
    AgentRef on;
    uint64_t latest_ns;
} AgentPoll;

typedef struct {
    int32_t tid;
    uint32_t flags;      /* Of its newest call. */
    uint64_t call_count; /* The newest is at this, less one, modulo the ring's size. */
    AgentWait waits[AGENT_WAITS];
    AgentCall calls[AGENT_RECENT_CALLS];
    AgentPoll poll;
    uint64_t callback; /* The program's function that a driver has called on this thread, or 0. */
} AgentThread;

typedef struct {
    AgentCall call;
    int32_t tid, code;
    char name[48];
    AgentSite site;
} AgentError;

typedef struct {
    AgentCall call;
    int64_t code;
    AgentSite site;
    char log[4096];
} AgentBuild;

typedef struct {
    char api[8], platform[96], name[128];
} AgentDevice;

/* How long one kernel, at one size, has taken so far. */
typedef struct {
    uint64_t key, runs, longest_ns, latest_ns;
    AgentRef latest;
} AgentHistory;

/* Commands that end in the order of their records. */
typedef struct {
    AgentRef queue, oldest, newest;
    int32_t tid;
} CommandFifo;

/* How far a FIFO has got. The driver's threads write it, so it has a cache line to itself. */
typedef struct {
    AgentRef passed;
    uint64_t timed_ns; /* When a command on the FIFO was last timed. */
    uint64_t unused[6];
} FifoMark;

typedef struct {
    uint64_t magic;
    uint64_t used_records; /* None is past this. */
    uint64_t completions;
    uint64_t unrecorded; /* Objects and work for which there was no room. */
    uint64_t presents, presented_ns;
    uint64_t error_count, build_count, device_count;
    AgentDevice devices[AGENT_DEVICES];
    AgentError errors[AGENT_ERRORS];
    AgentBuild builds[AGENT_BUILDS];
    CommandFifo fifos[AGENT_FIFOS];
    FifoMark marks[AGENT_FIFOS];
    AgentHistory histories[AGENT_HISTORIES];
    AgentThread threads[AGENT_THREADS];
    AgentRecord records[AGENT_RECORDS];
} AgentState;

/* A program may have loaded another build's agent, so a change here needs a new AGENT_STATE_MAGIC.
 */
static_assert(sizeof(AgentRecord) == 344 && sizeof(AgentThread) == 544);
static_assert(sizeof(FifoMark) == 64);

static inline int agent_record_is_work(const AgentRecord *record)
{
    return record->kind == RECORD_COMMAND || record->kind == RECORD_SUBMISSION;
}

static inline int agent_work_has_ended(const AgentState *agent_state, const AgentRecord *work)
{
    return work->flags & FLAG_ENDED ||
           work->self <= __atomic_load_n(&agent_state->marks[work->fifo % AGENT_FIFOS].passed,
                                         __ATOMIC_RELAXED);
}

/* Adds work that has ended to the counts and to its history. `queue` may be NULL. Returns whether
 * that was the last reason to keep the queue's record. */
static inline int agent_count_work(AgentState *agent_state, const AgentRecord *work,
                                   AgentRecord *queue)
{
    AgentHistory *history = &agent_state->histories[work->value % AGENT_HISTORIES];
    if (history->key != work->value)
        *history = (AgentHistory){.key = work->value};
    history->runs += work->launches;
    if (work->self > history->latest) {
        history->latest = work->self;
        history->latest_ns = work->took_ns;
    }
    if (work->took_ns > history->longest_ns)
        history->longest_ns = work->took_ns;
    agent_state->completions += work->launches;
    return queue && --queue->value == 0 && queue->flags & FLAG_RELEASED;
}
