/* The few things that every user of jansson here needs. The getters accept any value, NULL too,
 * because bundles come from elsewhere and older ones lack newer members. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* A string made valid UTF-8, or null for NULL. */
json_t *json_text(const char *text);
json_t *json_text_take(char *text);
json_t *json_texts(const GPtrArray *texts);
/* "0x…": addresses do not fit in a JSON number. */
json_t *json_hex(uint64_t value);
/* A measurement, rounded to thousandths; null for NAN, which stands for "unknown". */
json_t *json_measure(double value);

const char *json_get_text(const json_t *object, const char *key, const char *fallback);
json_int_t json_get_int(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
/* NAN when absent. */
double json_get_measure(const json_t *object, const char *key);
/* Joins an array's strings, or with `key`, that member of each of its objects. */
char *json_join(const json_t *array, const char *key, const char *separator);

/* ASCII only, so that it is as safe on a terminal as the text is. Ends in a newline. */
GString *json_format(const json_t *value, bool indented);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
/* json_decref is inline; containers need a function. */
void json_release(void *value);
