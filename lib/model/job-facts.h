/* The input to the diagnosis of a job: the little that is kept of each process's report. */
#pragma once

#include <sys/types.h>

#include "lib/model/report-frame.h"
#include "lib/model/verdict.h"

static constexpr int NO_RANK = -1;
static constexpr size_t MAX_ANCESTORS = 16;
static constexpr size_t MAX_THREADS_COUNTED = 8;

/* What a capture saw of a thread that polls a messaging library. */
typedef enum {
    MESSAGING_NOT_SEEN,
    MESSAGING_UNKNOWN, /* A state from a later release. */
    MESSAGING_AWAITED,
    MESSAGING_MOVING,
} MessagingState;

typedef struct {
    ReportFrame frame;
    int64_t sample_count;
} SampledFrame;

/* Needed only until the process's Position is known. */
typedef struct {
    pid_t tid;
    const char *system_call; /* "" if it is in none. */
    MessagingState messaging;
    GArray *frames;    /* ReportFrame, innermost first. */
    GArray *hot_spots; /* SampledFrame. */
} ThreadFacts;

/* Where a thread is, without what changes from one moment of a wait to the next. The frames'
 * strings are interned. */
typedef struct {
    GArray *frames;   /* ReportFrame, outermost first. Reference-counted, so it may be shared. */
    ReportFrame call; /* With `has_call`: the call into a messaging library. */
    ReportFrame location; /* Unless `frames` is empty: the frame to name, or that call's caller. */
    bool has_call;
    MessagingState messaging;
    bool is_communicating; /* In a call to MPI, NCCL or torch.distributed, or polling one. */
    bool is_finalizing;
    bool runs_own_code; /* Its samples show that it does more than wait there. */
} Position;

/* The constant strings are interned. */
typedef struct {
    char *bundle;
    int64_t time_us;
    const char *machine; /* Within which pids are unique. */
    const char *host;    /* Slurm's name for the node, if there is one. */
    const char *name;
    pid_t pid;
    pid_t ancestors[MAX_ANCESTORS];
    size_t thread_count; /* Up to MAX_THREADS_COUNTED. */

    const char *run_id;    /* Equal for the ranks that one launcher started together. */
    const char *slurm_job; /* May be NULL. */
    int rank;
    int world_size; /* 0 if unknown. */

    VerdictKind kind;
    const char *unknown_kind; /* A later release's name, for which `kind` is VERDICT_BLOCKED. */
    char *summary;
    bool is_proven;
    bool is_working;

    /* Derived from its ThreadFacts. */
    bool is_wrapper; /* It only waits for a child, as a shell does. */
    pid_t tid;       /* The thread that represents the rank. */
    Position position;
} ProcessFacts;

void process_facts_free(void *facts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessFacts, process_facts_free)
/* Sorts an array of ProcessFacts by rank, and the newest first within a rank. */
void process_facts_sort(GPtrArray *processes);

/* For hash tables of a Position's frames, and of whole arrays of them. */
guint position_frame_hash(const void *item);
gboolean position_frame_equal(const void *a, const void *b);
guint position_frames_hash(const void *frames);
gboolean position_frames_equal(const void *a, const void *b);
