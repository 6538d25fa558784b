/* The bundles in the user's own store, and in the daemon's. */
#pragma once

#include "report/store.h"

/* An array of StoredFile, newest first, whatever their names: people copy bundles in. */
GArray *stored_bundles(void);
/* The same for a few processes; `pids` reads "12|345". */
GArray *stored_bundles_of(const char *pids);
/* The summary of the bundle in `file`, in any form, with "bundle"; NULL if it holds no single one.
 */
json_t *stored_read_summary(const StoredFile *file);

/* For the caller's own dump into `directory`, under the configured quota if `has_quota`. */
StoreRequest stored_make_request(const char *directory, bool has_quota);
