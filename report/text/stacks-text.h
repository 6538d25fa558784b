/* Draws threads and their stacks, with similar threads grouped and the outliers first. */
#pragma once

#include "lib/base/json.h"

/* `culprits`, which may be NULL, go before all others. */
void stacks_text(GString *out, const json_t *threads, const json_t *culprits);
/* In a word or two: "running", "asleep in futex". */
char *thread_state_text(const json_t *thread);
GHashTable *culprit_set_new(const json_t *culprits);
bool thread_is_culprit(const json_t *thread, GHashTable *culprits);
