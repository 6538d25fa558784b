/* Sets of ranks as text. */
#pragma once

#include <glib.h>

/* Each takes an array of ProcessFacts, by rank, and returns ranges such as "0-1,3". */
char *ranks_format_ranges(const GPtrArray *ranks);
char *ranks_format_missing(const GPtrArray *ranks, int world_size);

/* "rank 2" or "ranks 0-1,3"; a long list is truncated. */
char *ranks_format_label(const char *ranges);
