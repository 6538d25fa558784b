/* Prints what the daemon would be told of the snapshot on standard input. */
#include <stdio.h>

#include "diagnose/diagnose.h"
#include "report/snapshot-file.h"

int main(void)
{
    g_auto(Snapshot) snapshot = {};
    if (!snapshot_file_read(STDIN_FILENO, &snapshot, nullptr))
        return 1;
    g_autoptr(Diagnosis) diagnosis = diagnose(&snapshot);
    const DiagnosisSummary summary = diagnosis_summarize(diagnosis);
    g_autoptr(json_t) json = diagnosis_summary_to_json(&summary);
    return json_dumpf(json, stdout, 0) != 0;
}
