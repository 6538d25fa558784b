#include "report/job/merged-json.h"

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "report/bundle.h"
#include "report/job/job-phrases.h"
#include "report/job/rank-ranges.h"
#include "report/job/tree-json.h"

static constexpr guint MAX_CULPRITS_QUOTED = 4;

static json_t *serialize_kind(VerdictKind kind, const char *unknown_kind)
{
    return json_text(unknown_kind ?: verdict_kind_name(kind));
}

static const char *get_certainty_name(JobCertainty certainty)
{
    switch (certainty) {
    case JOB_CERTAINTY_NONE:
        return nullptr;
    case JOB_CERTAINTY_LIKELY:
        return "likely";
    }
    g_assert_not_reached();
}

static json_t *serialize_verdict(const JobDiagnosis *job)
{
    const JobVerdict *verdict = &job->verdict;
    json_t *culprits = json_array();
    json_t *evidence = json_array();
    FOR_EACH(ProcessFacts, rank, verdict->culprits) {
        json_array_append_new(culprits, json_pack("{si so si si so}", "rank", rank->rank, "host",
                                                  json_text(rank->host), "pid", rank->pid, "tid",
                                                  rank->tid, "bundle", json_text(rank->bundle)));
        if (json_array_size(evidence) < MAX_CULPRITS_QUOTED)
            json_array_append_new(evidence, json_text_take(job_format_evidence(rank)));
    }
    return json_pack(
        "{so ss ss? so so so ss?}", "kind", serialize_kind(verdict->kind, verdict->unknown_kind),
        "rule", job_rule_get_name(verdict->rule), "certainty",
        get_certainty_name(verdict->certainty), "summary", json_text_take(job_format_summary(job)),
        "culprits", culprits, "evidence", evidence, "next", job_get_advice(verdict->rule));
}

static json_t *serialize_ranks(const GPtrArray *ranks)
{
    json_t *array = json_array();
    FOR_EACH(ProcessFacts, rank, ranks)
        json_array_append_new(array, json_pack("{si so si so so}", "rank", rank->rank, "host",
                                               json_text(rank->host), "pid", rank->pid, "kind",
                                               serialize_kind(rank->kind, rank->unknown_kind),
                                               "bundle", json_text(rank->bundle)));
    return array;
}

/* Takes `why`. */
static void add_gap(json_t *gaps, const char *what, char *why)
{
    json_array_append_new(
        gaps, json_pack("{so so}", "what", json_text(what), "why", json_text_take(why)));
}

static json_t *serialize_gaps(const JobDiagnosis *job, const GPtrArray *skipped_files)
{
    json_t *gaps = json_array();
    if (job->other_run_count)
        add_gap(gaps, "other jobs",
                g_strdup_printf(
                    "this is the newest of %u runs; choose with --job, or name fewer bundles",
                    job->other_run_count + 1));
    g_autofree char *spread = text_duration(job->spread_seconds);
    if (job->exceeds_max_spread)
        add_gap(gaps, "one moment", g_strdup_printf("the bundles were taken %s apart", spread));
    FOR_EACH(SkippedFile, file, skipped_files)
        add_gap(gaps, file->name, g_strdup(file->reason));
    if (job->has_inferred_ranks)
        add_gap(gaps, "rank numbers",
                g_strdup("no launcher set them, so these follow the order of nodes and pids"));
    return gaps;
}

json_t *job_diagnosis_to_json(const JobDiagnosis *job, const GPtrArray *skipped_files)
{
    const ProcessFacts *first = job->ranks->pdata[0];
    return json_pack("{si so so so so so so so}", "format", BUNDLE_FORMAT, "slurm_job",
                     json_text(first->slurm_job), "world_size",
                     first->world_size ? json_integer(first->world_size) : json_null(), "verdict",
                     serialize_verdict(job), "missing",
                     json_text_take(ranks_format_missing(job->ranks, job->world_size)), "tree",
                     job_tree_to_json(job->groups), "ranks", serialize_ranks(job->ranks), "gaps",
                     serialize_gaps(job, skipped_files));
}
