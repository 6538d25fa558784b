/* `dump --job` and `dump --tree`. */
#pragma once

#include "cli/verbs.h"

bool dump_many(const Arguments *arguments, GError **error);
