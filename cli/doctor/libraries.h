/* Has the dynamic linker say whether a library would load, without running any of its code. */
#pragma once

#include "lib/base/json.h"

typedef struct {
    const char *name;    /* A path, or a name to search for. */
    const char *role;    /* "The OpenCL loader". */
    bool is_optional;    /* Its absence is no fault. */
    bool may_be_foreign; /* It may be there for 32-bit programs. */
} Library;

/* Returns whether it would load. */
bool library_check(json_t *check_results, Library library, GStrv environment);
/* The same for the libraries that a program is linked to. */
void program_check(json_t *check_results, const char *path, GStrv environment);
