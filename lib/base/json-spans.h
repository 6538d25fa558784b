/* Finds the parts of a JSON text without parsing it. With jansson, which builds every value,
 * `merge` of 1,000 bundles takes 27 times the CPU time, and `show` of 10,000 threads 4 times. */
#pragma once

#include "lib/base/json.h"

typedef struct {
    const char *start, *end; /* Inside a text that ends in a NUL. */
} JsonSpan;

/* What is inside the brackets of an object or array; empty for any other value. */
JsonSpan json_span_inside(JsonSpan container);
/* Takes the next value off `rest`. An object's keys and values come in turn. */
bool json_span_next(JsonSpan *rest, JsonSpan *value);
bool json_span_is_text(JsonSpan span, const char *text);
/* `texts` ends with NULL. */
bool json_span_contains_any(JsonSpan span, const char *const *texts);
/* NULL if it is not valid. */
json_t *json_span_parse(JsonSpan span);

/* Parses a whole object. In the array of objects under `key`, members with the same text are parsed
 * once and shared. NULL if it is damaged. */
json_t *json_parse_sharing(const GString *text, const char *key);
json_t *json_span_parse_sharing(JsonSpan span, const char *key);
