/* The daemon's log, and incidents as structured entries in the systemd journal; docs/jobs.md lists
 * the fields. Both are written in the background, since their reader may stop reading. */
#pragma once

#include "daemon/incident/incidents.h"

/* Makes writes to `stderr` asynchronous, unless it is a regular file. */
void journal_buffer_stderr(void);
/* Waits briefly for pending writes. */
void journal_flush(void);

void journal_log_incident(const Incident *incident);
/* Each reads "NAME=value". */
GPtrArray *journal_build_fields(const Incident *incident);
