/* Reads the operands of `merge` in parallel. */
#pragma once

#include <glib.h>

typedef struct {
    GPtrArray *processes;     /* ProcessFacts. */
    GPtrArray *skipped_files; /* SkippedFile. */
    size_t bundle_count;      /* Including those of other jobs. */
} MergeInput;

/* `paths` ends with NULL. Unless `slurm_job` is NULL, the processes of other jobs are omitted. */
MergeInput *merge_input_read(const char *const *paths, const char *slurm_job, GError **error);
void merge_input_free(MergeInput *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MergeInput, merge_input_free)
