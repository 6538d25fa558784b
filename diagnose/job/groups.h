/* Groups the ranks by position, and marks the groups for which the others wait. */
#pragma once

#include <glib.h>

/* An array of RankGroup, in the order that JobDiagnosis specifies. `ranks` must not be empty. */
GPtrArray *rank_groups_new(const GPtrArray *ranks);
