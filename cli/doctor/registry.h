/* The drivers and layers that the OpenCL and Vulkan loaders are told about, by files and by their
 * environment variables. */
#pragma once

#include "lib/base/json.h"

typedef struct {
    const char *name;
    const char *loader;
    const char *choice_variable; /* Has the loader use one registration alone. */
    /* Checks each library. Returns the registrations of the drivers that would load. */
    GPtrArray *(*check)(json_t *check_results, GStrv environment);
} Api;

enum {
    API_COUNT = 2
};
extern const Api apis[API_COUNT];

/* The loader and all that is registered with it. NULL if the loader would not load. */
GPtrArray *registry_check(json_t *check_results, const Api *api, GStrv environment);
/* The entry libraries of the other APIs, which need not be installed. */
void registry_check_others(json_t *check_results, GStrv environment);
