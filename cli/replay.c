/* `replay`: diagnoses a snapshot again. */
#include <fcntl.h>

#include "cli/common/output.h"
#include "cli/input/files.h"
#include "cli/verbs.h"
#include "diagnose/diagnose.h"
#include "lib/base/error.h"
#include "report/report-json.h"
#include "report/snapshot-file.h"
#include "report/text/report-text.h"

static bool read_snapshot(const char *path, Snapshot *snapshot, GError **error)
{
    auto_fd int fd =
        g_str_equal(path, STDIN_PATH) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);
    if (snapshot_file_read(fd, snapshot, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

bool verb_replay(const Arguments *arguments, GError **error)
{
    g_auto(Snapshot) snapshot = {};
    if (!read_snapshot(arguments->target, &snapshot, error))
        return false;
    g_autoptr(Diagnosis) diagnosis = diagnose(&snapshot);
    g_autoptr(Redactor) redactor = redactor_new();
    g_autoptr(json_t) report = report_of_diagnosis(diagnosis, redactor);
    return arguments->json ? output_json(report, error) : output_paged(report_text(report), error);
}
