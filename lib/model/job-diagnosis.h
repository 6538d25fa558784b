/* The diagnosis of a job. It borrows the ProcessFacts from which it was made. */
#pragma once

#include "lib/model/job-facts.h"

/* Ranks that are at the same position. */
typedef struct {
    GPtrArray *ranks;  /* ProcessFacts, by rank. */
    Position position; /* Borrowed from the first rank. */
    bool is_waiting;   /* For other ranks, as far as its position shows. */
    bool is_outlier;   /* The others wait for it. */
} RankGroup;

/* docs/jobs.md describes each. */
typedef enum {
    JOB_RULE_RANKS_ADVANCING,
    JOB_RULE_RANKS_MISSING,
    JOB_RULE_RANKS_IN_STEP,
    JOB_RULE_CALLS_MISMATCHED,
    JOB_RULE_RANKS_ALL_WAITING,
    JOB_RULE_RANKS_HELD_UP,
    JOB_RULE_OUTLIER_WORKING,
    JOB_RULE_MINORITY_STALLED,
    JOB_RULE_RANKS_HUNG,
    JOB_RULE_NO_HANG,
} JobRule;

/* Each bundle covers a different instant, so nothing about a job is proven. */
typedef enum {
    JOB_CERTAINTY_NONE, /* No hang was found. */
    JOB_CERTAINTY_LIKELY,
} JobCertainty;

typedef struct {
    JobRule rule;
    VerdictKind kind;
    const char *unknown_kind; /* As in ProcessFacts. */
    JobCertainty certainty;
    GPtrArray *culprits; /* ProcessFacts, by rank. */
} JobVerdict;

typedef struct {
    GPtrArray *ranks;  /* ProcessFacts, one for each rank that has a bundle, by rank. */
    GPtrArray *groups; /* RankGroup: the outliers first, then from the smallest to the largest. */
    int world_size;    /* If no launcher gave it, the highest rank plus 1. */
    JobVerdict verdict;

    unsigned other_run_count; /* Older runs, which were ignored. */
    bool has_inferred_ranks;  /* No launcher set them, so they follow the nodes and pids. */
    double spread_seconds;    /* From the first capture to the last. */
    bool exceeds_max_spread;  /* The ranks may have been in different steps. */
} JobDiagnosis;

/* "ranks-held-up". These names are released. */
const char *job_rule_get_name(JobRule rule);

void rank_group_free(void *group);
void job_diagnosis_free(JobDiagnosis *diagnosis);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JobDiagnosis, job_diagnosis_free)
