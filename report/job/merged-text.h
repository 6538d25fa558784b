/* Renders the JSON of `merge` as text. */
#pragma once

#include "lib/base/json.h"

/* "4 ranks: blocked, likely" */
char *merged_format_title(const json_t *merged);
GString *merged_format_text(const json_t *merged);
