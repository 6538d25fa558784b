/* The groups' stacks as one call tree. */
#pragma once

#include "lib/base/json.h"

/* An array of branches, each with `ranks`, `count`, `odd`, `frames` and `branches`. They keep the
 * order of `groups`, an array of RankGroup. */
json_t *job_tree_to_json(const GPtrArray *groups);
