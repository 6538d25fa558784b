/* A report's summary, to paste into a bug report. */
#pragma once

#include "lib/base/json.h"

GString *markdown_text(const json_t *report);
