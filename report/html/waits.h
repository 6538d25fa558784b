/* The wait graph as a picture, with its cycle marked. */
#pragma once

#include "lib/base/json.h"

void waits_draw(GString *out, const json_t *report);
