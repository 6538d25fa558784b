/* Each of these loads its API's loader, and gives "platforms" and "layers", or "error". */
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

#include "lib/base/json.h"

json_t *query_opencl(void);
json_t *query_vulkan(void);
/* Gives "gpus", each with what this process uses of it, or "error". */
json_t *query_nvml(pid_t pid);

/* Declares `function_`, which points to the loader's `function`. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOAD(library, function)                                                                    \
    typeof(function) *function##_ = (typeof(function) *)dlsym(library, #function)
// NOLINTEND(bugprone-macro-parentheses)
