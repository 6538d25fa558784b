#include "report/job/job-phrases.h"

#include "report/job/rank-ranges.h"
#include "report/text/frame-text.h"

static constexpr guint MAX_GROUPS_NAMED = 3;

typedef struct {
    const char *conclusion; /* Follows the positions in the summary. */
    const char *advice;
} RuleWording;

static RuleWording get_wording(JobRule rule)
{
    static const char show_advice[] =
        "'hangwatch show' on an odd rank's bundle has all its threads.";
    switch (rule) {
    case JOB_RULE_RANKS_ADVANCING:
        return (RuleWording){"; the job advances", nullptr};
    case JOB_RULE_RANKS_MISSING:
        return (RuleWording){"", "dump the missing ranks; if they have exited or their node is "
                                 "down, that is the cause."};
    case JOB_RULE_RANKS_IN_STEP:
        return (RuleWording){"; none lags behind",
                             "if the job does not advance, check the network, and that all ranks "
                             "made the same calls."};
    case JOB_RULE_CALLS_MISMATCHED:
        return (RuleWording){
            ", and the calls do not match",
            "dump again to be sure: the ranks of a job that advances will have moved."};
    case JOB_RULE_RANKS_ALL_WAITING:
        return (RuleWording){
            ", and none advances",
            "check the network, and that all ranks made the same calls in the same order."};
    case JOB_RULE_RANKS_HELD_UP:
    case JOB_RULE_MINORITY_STALLED:
        return (RuleWording){", holding up the rest", show_advice};
    case JOB_RULE_OUTLIER_WORKING:
        return (RuleWording){", still working", nullptr};
    case JOB_RULE_RANKS_HUNG:
        return (RuleWording){"", show_advice};
    case JOB_RULE_NO_HANG:
        return (RuleWording){"", nullptr};
    }
    g_assert_not_reached();
}

/* " are in MPI_Barrier, called from step (train.c:40)" */
static void append_position(GString *out, const RankGroup *group)
{
    const Position *position = &group->position;
    g_autofree char *call =
        position->has_call ? frame_format(&position->call, FRAME_STYLE_CALLEE) : nullptr;
    g_autofree char *location =
        position->frames->len ? frame_format(&position->location, FRAME_STYLE_POSITION) : nullptr;
    g_string_append_printf(out, " %s in %s%s%s", group->ranks->len == 1 ? "is" : "are", call ?: "",
                           call ? ", called from " : "", location ?: "an unknown place");
}

static void append_majority(GString *out, const RankGroup *group, int world_size)
{
    guint rank_count = group->ranks->len;
    if ((int)rank_count == world_size && rank_count > 1)
        g_string_append_printf(out, "All %u ranks", rank_count);
    else
        g_string_append_printf(out, "%u of %d ranks", rank_count, world_size);
    append_position(out, group);
}

static void append_group(GString *out, const RankGroup *group)
{
    g_autofree char *ranges = ranks_format_ranges(group->ranks);
    g_autofree char *label = ranks_format_label(ranges);
    g_string_append_printf(out, "; %s", label);
    append_position(out, group);
}

char *job_format_summary(const JobDiagnosis *job)
{
    const GPtrArray *groups = job->groups;
    GString *out = g_string_new(nullptr);
    append_majority(out, groups->pdata[groups->len - 1], job->world_size);
    guint named_count = MIN(groups->len - 1, MAX_GROUPS_NAMED);
    if (named_count + 1 < groups->len)
        g_string_append_printf(out, "; others are in %u more places",
                               groups->len - named_count - 1);
    /* The first outlier comes last, next to the conclusion. */
    for (guint i = named_count; i-- > 0;)
        append_group(out, groups->pdata[i]);
    g_string_append(out, get_wording(job->verdict.rule).conclusion);
    g_autofree char *missing = ranks_format_missing(job->ranks, job->world_size);
    g_autofree char *label = ranks_format_label(missing);
    if (*missing)
        g_string_append_printf(out, "; there is no bundle of %s", label);
    return g_string_free(g_string_append_c(out, '.'), FALSE);
}

char *job_format_evidence(const ProcessFacts *culprit)
{
    bool quotes_summary = !culprit->is_working && *culprit->summary;
    return g_strdup_printf("Rank %d is pid %d on %s. %s", culprit->rank, culprit->pid,
                           culprit->host, quotes_summary ? culprit->summary : "It is polling.");
}

const char *job_get_advice(JobRule rule)
{
    return get_wording(rule).advice;
}
