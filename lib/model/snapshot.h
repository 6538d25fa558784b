/* All that diagnosis reads. Capture and symbolization fill it in. A member that diagnosis or the
 * report uses also needs a line in serialization/. */
#pragma once

#include "lib/abi/agent-state.h"
#include "lib/model/bus-call.h"
#include "lib/model/clocks.h"
#include "lib/model/frames.h"
#include "lib/model/gpu.h"
#include "lib/model/maps.h"
#include "lib/model/process-stat.h"
#include "lib/model/thread-state.h"
#include "lib/model/wait.h"
#include "lib/model/wake-history.h"

typedef struct Process Process;
typedef struct Thread Thread;

typedef enum {
    VECTORS_UNKNOWN,
    VECTORS_SAME,
    VECTORS_CHANGING,
} Vectors;

struct Thread {
    Process *process;
    pid_t tid, inner_tid;
    unsigned index; /* Among all the threads of the capture. */
    ThreadState first, last;
    uint64_t wait_key; /* Of the first wait that it was seen in. */
    bool has_moved;    /* Seen in another since. */
    bool was_in_event_loop;
    bool tried_many_paths;
    uint64_t bytes_moved; /* At first; I/O counters are read only where calls are not counted. */
    bool moved_data;
    bool polls_other_process; /* Busy, on something that another process could change. */
    Wait wait;
    bool is_in_runtime_dispatch; /* A language runtime's event loop has called its code. */
    double blocked_seconds;      /* Since it last ran, if it is asleep; 0 if not known. */
    WakeHistory history;
    GArray *samples; /* Sample, in order, at equal steps of CPU time; may be NULL. */
    Vectors vectors;
    GArray *hot_spots; /* HotSpot, hottest first; may be NULL. */
    Stack stack;
    Stack earlier_stack; /* Only for a timed wait. */
    GPtrArray *kernel_frames;
};

enum {
    /* With fewer than this, a lock cannot be told from a slow counter. */
    MIN_MEMORY_COPIES = 6,
    MAX_MEMORY_COPIES = 16,
};

/* A word of memory that changed. */
typedef struct {
    uint64_t address;
    uint64_t values[MAX_MEMORY_COPIES];
    uint64_t word_before;
    const Thread *stack_of;
    bool is_static;
    bool is_shared;
    bool is_unreached; /* No busy thread's registers or innermost frames point near it. */
} Change;

typedef struct {
    GArray *changes;
    unsigned copy_count; /* 0 if memory was not watched. */
    bool overflowed;
    bool unreached_overflowed; /* Only unreached changes were dropped. */
    bool holds_deadline;       /* A busy thread's stack has a time in the next few minutes. */
} MemoryWatch;

typedef struct {
    pid_t pid; /* 0 if the far end could not be found. */
    uint64_t socket;
    bool is_muted; /* The server has stopped listening to it. */
    bool has_request;
} Connection;

/* A process that is only named. */
typedef struct {
    pid_t pid;
    char name[16];
    bool has_exited;
    int status; /* As waitpid would give it. */
} Relative;

typedef enum {
    LANGUAGE_NONE,
    LANGUAGE_PYTHON,
} Language;

typedef struct {
    Language language;
    const char *module; /* That holds the interpreter; may be NULL. */
} LanguageRuntime;

struct Process {
    pid_t pid;
    pid_t tid; /* A live thread, for reading what the threads share. */
    ProcStat stat;
    char *status;
    uid_t owner;
    char *user;
    bool is_frozen;
    bool is_private; /* The reader may not see its memory. */
    Maps *maps;      /* May be NULL. */
    GArray *descriptors;
    ClientTraits *traits;
    char *exe;
    LanguageRuntime runtime;
    GStrv command;
    GStrv environment; /* Unmasked, as is the command, until a bundle is made. */
    GStrv preloads;
    json_t *job;      /* The report's `process.job`, which is only passed on; may be NULL. */
    GArray *children; /* Relative, as are parents and waiters; each may be NULL. */
    GArray *parents;
    Relative tracer;
    FailedChild failed_child;
    pid_t display_pid; /* Of the display server that it is connected to; 0 for none, or if not read.
                        */
    bool has_unread_requests; /* To that server. */
    uint64_t awaited_signals; /* Handled by the program itself, and sent from outside. */
    bool has_timer;
    uint64_t timer_signals; /* Handled signals for which a timer may be armed. */

    GPtrArray *threads;
    double seconds; /* Between their first and last readings. */
    bool threads_changed;
    bool counts_calls; /* Its system calls were counted for the whole capture. */
    MemoryWatch memory;

    GpuUse first_use, last_use;
    DeviceState device_state;
    DeviceState reported_state; /* By NVML, which is asked only for a bundle. */
    GArray *fences;             /* May be NULL. */

    AgentState *agent_state;    /* As at the end of the capture; NULL without the agent. */
    uint64_t first_completions; /* Its count at the start. */
    GHashTable *sites;          /* Each return address in it to its CodeLocation; may be NULL. */

    BusCall bus_call; /* That holds up its main thread. */

    GArray *connections; /* Connection; NULL unless it is a display server. */
    bool has_served;
    GArray *waiters;
    GArray *also_stuck; /* Relative: the others that are stuck in a GPU driver. */
};

typedef struct {
    const char *what, *why;
} Gap;

#define NVML_FILE "gpu/nvml.json"

typedef struct {
    const char *name; /* In the bundle. */
    GString *contents;
} DriverFile;

typedef struct {
    const char *kernel, *machine, *host;
} SystemInfo;

typedef struct {
    double time;
    GpuEvent event;
} LoggedEvent;

typedef struct {
    GPtrArray *processes; /* The one asked about, then those that it waits on. */
    GHashTable *processes_by_pid;
    GPtrArray *locations; /* Owns those of a snapshot that was read from a file; else NULL. */
    unsigned thread_count;
    pid_t subject_pid;    /* The process on the wait chain that the report is about. */
    bool is_still_in_use; /* By a thread that was late, so it must not be freed. */
    bool is_screening;
    bool is_only_stacks;  /* Processes then have no descriptors, traits or command. */
    double stuck_seconds; /* How long the daemon had suspected it when the capture began. */
    Clocks clocks;
    int64_t time_us; /* Since 1970. It and `system` are set only for a bundle. */
    SystemInfo system;
    json_t *history; /* The daemon's, of the first process, which is only passed on; may be NULL. */
    json_t *platforms; /* What the loaders offer, for the APIs that the report's process uses. */
    bool blames_driver_threads; /* One process answers for them, so that they make one incident. */
    const char *fault;          /* What the driver has lately reported; may be NULL. */
    bool fault_names_it;        /* Which makes an incident, whatever the process does now. */
    GArray *files;              /* DriverFile */
    GArray *events;             /* LoggedEvent */
    GPtrArray *stuck_reads;     /* The names of files that could not be read in time. */
    bool input_overflowed;      /* Says an X server's log. */
    GArray *gaps;
} Snapshot;

void snapshot_init(Snapshot *snapshot);
/* Only the table of processes, for a snapshot that is being decoded. */
void snapshot_init_processes(Snapshot *snapshot);
void snapshot_clear(Snapshot *snapshot);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Snapshot, snapshot_clear)
void driver_file_clear(void *file);

/* `pid` must not be in it yet. */
Process *snapshot_add_process(Snapshot *snapshot, pid_t pid);
/* Frees it, and renumbers the remaining threads. */
void snapshot_remove_process(Snapshot *snapshot, Process *removed);
Thread *snapshot_add_thread(Snapshot *snapshot, Process *process, const ThreadState *state);
/* Says once what could not be collected. */
void snapshot_add_gap(Snapshot *snapshot, const char *what, const char *why, ...)
    G_GNUC_PRINTF(3, 4);
/* Takes `contents`, and drops it if it is empty. */
void snapshot_add_file(Snapshot *snapshot, const char *name, GString *contents);
/* The contents of NVML_FILE; NULL if there is none. */
json_t *snapshot_parse_nvml(const Snapshot *snapshot);
DeviceState snapshot_device_state(const Snapshot *snapshot, const Process *process);
Process *snapshot_find(const Snapshot *snapshot, pid_t pid);
/* The process that the report is about. */
Process *snapshot_get_subject(const Snapshot *snapshot);

/* Whether no daemon suspected it, so that no later capture will confirm the verdict. */
static inline bool snapshot_is_dump(const Snapshot *snapshot)
{
    return snapshot->stuck_seconds == 0;
}

/* By the daemon and by this capture. */
static inline double snapshot_get_watched_seconds(const Snapshot *snapshot, const Process *process)
{
    return snapshot->stuck_seconds + process->seconds;
}

/* Forgets all that /proc would not show to another user. */
void process_conceal(Process *process);
/* The main thread, or the oldest live one if that has exited. */
Thread *process_main_thread(const Process *process);
Thread *process_find_thread(const Process *process, pid_t tid);
Thread *process_find_inner(const Process *process, pid_t inner_tid);
/* The one client that a grabbed X server still listens to; NULL if there is no sign of a grab. */
const Connection *process_grab_holder(const Process *server);
