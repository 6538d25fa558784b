/* Asks an API's real loader what it offers, through hangwatch-query. */
#pragma once

#include "lib/base/json.h"

/* `api` is "OpenCL" or "Vulkan". The answer has "platforms" and "layers", or "error" with "failed"
 * if the query crashed or was late. */
json_t *inventory_query(const char *api, GStrv environment, double seconds);
/* The same from a cache, which saves each dump from starting the drivers. */
json_t *inventory_recall(const char *api, double seconds);
