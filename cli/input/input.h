/* Reads one bundle, in any form. */
#pragma once

#include "lib/base/json.h"

/* Fails unless `path` holds exactly one report, or copies of one. `on_skip`, which may be NULL, is
 * then called for whatever else is there. */
json_t *input_read_report(const char *path, void (*on_skip)(const char *name, const char *reason),
                          GError **error);
