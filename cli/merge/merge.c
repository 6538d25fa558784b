#include "cli/common/output.h"
#include "cli/merge/reader.h"
#include "cli/verbs.h"
#include "diagnose/job/diagnose-job.h"
#include "lib/base/error.h"
#include "report/html/page.h"
#include "report/job/merged-json.h"
#include "report/job/merged-text.h"

static bool fail_without_ranks(const MergeInput *input, const char *job, GError **error)
{
    guint skipped_count = input->skipped_files->len;
    if (skipped_count > 0) {
        const SkippedFile *first = input->skipped_files->pdata[0];
        return fail(error, "no bundles of ranks there; skipped %u file%s, such as %s: %s",
                    skipped_count, skipped_count == 1 ? "" : "s", first->name, first->reason);
    }
    if (input->bundle_count == 0)
        return fail(error,
                    "no bundles there; 'hangwatch dump --job ID --output FOLDER' makes them");
    if (job)
        return fail(error, "no bundle is of a rank of Slurm job %s; try without --job", job);
    return fail(error, "no bundle is of a rank that Slurm, MPI or torchrun started; read them with "
                       "'hangwatch show'");
}

bool verb_merge(const Arguments *arguments, GError **error)
{
    const char *const *paths = (const char *const *)arguments->command;
    g_autoptr(MergeInput) input = merge_input_read(paths, arguments->job, error);
    if (!input)
        return false;
    g_autoptr(JobDiagnosis) job = diagnose_job(input->processes);
    if (!job)
        return fail_without_ranks(input, arguments->job, error);
    g_autoptr(json_t) merged = job_diagnosis_to_json(job, input->skipped_files);
    if (arguments->html && !output_page(arguments->html, page_render_merge(merged), paths, error))
        return false;
    return arguments->json ? output_json(merged, error)
                           : arguments->html || output_paged(merged_format_text(merged), error);
}
