/* One self-contained HTML page for a report, or for a merge. Neither is trusted. */
#pragma once

#include "lib/base/json.h"

GString *page_render_report(const json_t *report);
GString *page_render_merge(const json_t *merged);
