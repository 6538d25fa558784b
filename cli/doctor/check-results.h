/* What a check has to say: a JSON array of "level", "text" and "remedy". */
#pragma once

#include "lib/base/json.h"

typedef enum {
    LEVEL_OK,
    LEVEL_NOTE,
    LEVEL_BROKEN,
} Level;

/* `remedy` is NULL only for what is fine. */
void check_results_add(json_t *check_results, Level level, const char *remedy, const char *format,
                       ...) G_GNUC_PRINTF(4, 5);
/* Each once. */
json_t *check_results_have_failure(const json_t *check_results);
void check_results_format(GString *out, const json_t *check_results);
