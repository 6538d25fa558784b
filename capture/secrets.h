/* Applies lib/base/redact.h to the processes of a capture. */
#pragma once

#include "capture/session.h"

/* Redacts in place the commands, environments, names and awaited paths of the snapshot. It needs
 * the worker's privileges, and must run before a report is made. */
void secrets_redact_snapshot(CaptureSession *session);
/* The same for the names of one process and its threads, as `stack` needs. It starts no thread, so
 * it can run in the sandbox. */
void secrets_redact_names(Process *process);
/* What has been dropped in this worker, for masking the text that is made afterwards. */
const Redactor *secrets_get_redactor(void);
