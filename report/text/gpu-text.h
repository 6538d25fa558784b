/* Draws the report's "gpu", which is not trusted. */
#pragma once

#include "lib/base/json.h"

void gpu_text(GString *out, const json_t *gpu);
