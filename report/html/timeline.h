/* The daemon's last seconds of a process, as charts. */
#pragma once

#include "lib/base/json.h"

void timeline_draw(GString *out, const json_t *history);
