#include "diagnose/job/rules.h"

#include "lib/base/each.h"

typedef struct {
    const GPtrArray *groups;
    bool has_every_rank;
    bool all_wait, some_wait;
    bool some_advance;
    bool some_are_busy; /* And are not known to await a message. */
} JobState;

static bool is_advancing(const RankGroup *group, const ProcessFacts *rank)
{
    /* A library's polling loop updates counters, so it can look like work. */
    return rank->position.messaging == MESSAGING_MOVING ||
           (rank->is_working && (!group->is_waiting || rank->position.runs_own_code));
}

static JobState compute_state(const GPtrArray *groups, int world_size)
{
    JobState job = {.groups = groups, .all_wait = true};
    int rank_count = 0;
    FOR_EACH(RankGroup, group, groups) {
        job.all_wait &= group->is_waiting;
        job.some_wait |= group->is_waiting;
        FOR_EACH(ProcessFacts, rank, group->ranks) {
            rank_count++;
            job.some_advance |= is_advancing(group, rank);
            job.some_are_busy |= rank->is_working && rank->position.messaging != MESSAGING_AWAITED;
        }
    }
    job.has_every_rank = rank_count == world_size;
    return job;
}

static bool has_outliers(const JobState *job)
{
    return ((const RankGroup *)job->groups->pdata[0])->is_outlier;
}

/* Adds the outliers' ranks, or every rank if there are no outliers. With `only_hung`, adds those
 * that are hung or stopped. Returns whether it added any. */
static bool add_culprits(const JobState *job, bool only_hung, JobVerdict *verdict)
{
    FOR_EACH(RankGroup, group, job->groups)
        FOR_EACH(ProcessFacts, rank, group->ranks)
            if ((group->is_outlier || !has_outliers(job)) &&
                (!only_hung || rank->kind != VERDICT_NONE))
                g_ptr_array_add(verdict->culprits, rank);
    return verdict->culprits->len > 0;
}

static bool match_ranks_advancing(const JobState *job, JobVerdict *)
{
    return job->all_wait && job->some_advance;
}

static bool match_ranks_missing(const JobState *job, JobVerdict *verdict)
{
    verdict->kind = VERDICT_BLOCKED;
    return job->all_wait && !job->has_every_rank;
}

static bool match_ranks_in_step(const JobState *job, JobVerdict *)
{
    return job->all_wait && job->groups->len == 1 && job->some_are_busy;
}

static bool match_calls_mismatched(const JobState *job, JobVerdict *verdict)
{
    verdict->kind = VERDICT_DEADLOCK;
    return job->all_wait && job->groups->len > 1 && add_culprits(job, false, verdict);
}

static bool match_ranks_all_waiting(const JobState *job, JobVerdict *verdict)
{
    verdict->kind = VERDICT_DEADLOCK;
    return job->all_wait && add_culprits(job, false, verdict);
}

static bool match_ranks_held_up(const JobState *job, JobVerdict *verdict)
{
    verdict->kind = VERDICT_BLOCKED;
    /* While one rank works, an idle outlier may only be waiting for it. */
    return job->some_wait && add_culprits(job, job->some_advance, verdict);
}

static bool match_outlier_working(const JobState *job, JobVerdict *)
{
    const RankGroup *first = job->groups->pdata[0];
    return job->some_wait && is_advancing(first, first->ranks->pdata[0]);
}

static bool match_minority_stalled(const JobState *job, JobVerdict *verdict)
{
    verdict->kind = VERDICT_BLOCKED;
    return !job->some_wait && has_outliers(job) && !job->some_advance &&
           add_culprits(job, false, verdict);
}

static bool match_ranks_hung(const JobState *job, JobVerdict *verdict)
{
    if (job->some_wait || !add_culprits(job, true, verdict))
        return false;
    const ProcessFacts *first = verdict->culprits->pdata[0];
    verdict->kind = first->kind;
    verdict->unknown_kind = first->unknown_kind;
    return true;
}

/* The first that matches gives the verdict, so each may assume that those before it did not. */
static const struct {
    JobRule name;
    bool (*match)(const JobState *job, JobVerdict *verdict);
} rules[] = {
    {JOB_RULE_RANKS_ADVANCING, match_ranks_advancing},
    {JOB_RULE_RANKS_MISSING, match_ranks_missing},
    {JOB_RULE_RANKS_IN_STEP, match_ranks_in_step},
    {JOB_RULE_CALLS_MISMATCHED, match_calls_mismatched},
    {JOB_RULE_RANKS_ALL_WAITING, match_ranks_all_waiting},
    {JOB_RULE_RANKS_HELD_UP, match_ranks_held_up},
    {JOB_RULE_OUTLIER_WORKING, match_outlier_working},
    {JOB_RULE_MINORITY_STALLED, match_minority_stalled},
    {JOB_RULE_RANKS_HUNG, match_ranks_hung},
};

JobVerdict job_rules_apply(const GPtrArray *groups, int world_size)
{
    const JobState job = compute_state(groups, world_size);
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        JobVerdict verdict = {rules[i].name, VERDICT_NONE, .culprits = g_ptr_array_new()};
        if (rules[i].match(&job, &verdict)) {
            verdict.certainty =
                verdict.kind == VERDICT_NONE ? JOB_CERTAINTY_NONE : JOB_CERTAINTY_LIKELY;
            process_facts_sort(verdict.culprits);
            return verdict;
        }
        g_ptr_array_unref(verdict.culprits);
    }
    return (JobVerdict){JOB_RULE_NO_HANG, VERDICT_NONE, .culprits = g_ptr_array_new()};
}
