/* Draws a report as text. The report may come from any bundle, so nothing in it is trusted. */
#pragma once

#include "lib/base/json.h"

GString *report_text(const json_t *report);
/* "viewer (pid 4120): deadlock, proven" */
char *report_title(const json_t *report);
