/* What hangwatch itself can do on this kernel, for this user. */
#pragma once

#include "lib/base/json.h"

void abilities_check(json_t *check_results);
