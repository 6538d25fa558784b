/* Updates the sentences that a bundle stores when a location is named after the capture. */
#pragma once

#include "lib/base/json.h"

/* Replaces "module+offset" with "function (module)" in `verdict`, which may be NULL. */
void verdict_rename_location(json_t *verdict, const char *module, const char *offset,
                             const char *function);
