/* Fills in a report's missing names by build id, from installed debug files and from debuginfod.
 * Nothing else in hangwatch uses the network. */
#pragma once

#include "lib/base/json.h"

/* Returns a new report. */
json_t *symbolize_report(json_t *report, GError **error);
