/* What a requester gets of another user's process: enough for a verdict, and none of its memory,
 * registers, addresses, arguments or files. Each member that is copied is listed explicitly. */
#pragma once

#include "lib/model/snapshot.h"

/* `working_threads`, by thread index, is NULL until the process has been watched. */
void peer_summary_write(GByteArray *bytes, const Process *process, const bool *working_threads);
/* Adds the threads to `process`, or updates them. Returns the end of the summary. */
const uint8_t *peer_summary_read(const uint8_t *bytes, Snapshot *snapshot, Process *process);
