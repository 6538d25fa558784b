/* The words of a verdict, and the summary in which a capture gives it to the daemon. */
#pragma once

#include <sys/types.h>

#include "lib/base/json.h"

typedef enum {
    VERDICT_NONE,
    VERDICT_STOPPED,
    VERDICT_SPIN,
    VERDICT_DEADLOCK,
    VERDICT_BLOCKED,
    VERDICT_GPU_WAIT,
    VERDICT_KERNEL_WAIT,
    VERDICT_UNRESPONSIVE,
    VERDICT_KINDS,
} VerdictKind;

/* Which threshold says how long a verdict must hold before it is an incident. */
typedef enum {
    TIMEOUT_CLASS_DISPLAY_SERVER,
    TIMEOUT_CLASS_DEADLOCK,
    TIMEOUT_CLASS_STALL,
    TIMEOUT_CLASS_LONG_WAIT,
    TIMEOUT_CLASS_COUNT,
} TimeoutClass;

/* How far a capture shows the process as a whole to be held up. */
typedef enum {
    STANDSTILL_NONE,    /* Its main thread can go on, whatever else is stuck. */
    STANDSTILL_EXCUSED, /* By a debugger, a timer or the clock, or a GPU that may only be slow. */
    STANDSTILL_LIKELY,
    STANDSTILL_PROVEN,
    STANDSTILL_KINDS,
} Standstill;

enum {
    SUMMARY_MAX_OTHERS = 16,
    WEDGE_IN_ANY_DRIVER = 1,
};

typedef struct {
    VerdictKind kind;
    TimeoutClass timeout_class;
    double grace_seconds; /* It is no incident sooner than this, or than `long-wait`. */
    double quiet_seconds; /* For how long it is known to have held; 0 if only the daemon knows. */
    Standstill standstill;
    bool is_proven;
    bool may_change_unseen; /* Healthy for a reason that can end without the daemon noticing. */
    pid_t filed_under;
    bool ends_at_hang; /* The process that it is filed under is hung in its own right. */
    bool serves_on_side_thread;
    uint32_t wedge;         /* For a wait inside a GPU driver, which one; else 0. */
    pid_t fork_parent;      /* Of the process that it is filed under, if that has not run exec. */
    uint64_t location_hash; /* Equal for the same spot in the same program, in any process. */
    uint64_t state;         /* Equal for as long as this very hang lasts. */
    size_t other_count;
    pid_t others[SUMMARY_MAX_OTHERS]; /* The processes that the verdict depends on. */
    char main_thread_text[400]; /* A sentence on where the main thread is, if that was asked for. */
} DiagnosisSummary;

const char *verdict_kind_name(VerdictKind kind);
bool verdict_kind_parse(const char *name, VerdictKind *kind);
bool verdict_is_hang(VerdictKind kind);
/* For a report's `kind`. A name that this release does not know counts as a hang. */
bool verdict_name_is_hang(const char *name);

json_t *diagnosis_summary_to_json(const DiagnosisSummary *summary);
bool diagnosis_summary_from_json(const json_t *json, DiagnosisSummary *summary);
