/* CPython's code objects: a function's name, its file and its lines. */
#pragma once

#include "symbolize/runtimes/python/layout.h"

typedef struct {
    const char *name, *file;
    int first_line;
    GByteArray *lines;
} PythonCode;

/* NULL if what is there is not a code object. */
PythonCode *python_code_read(const Memory *memory, const PythonLayout *layout, uint64_t address);
/* `instruction` counts two-byte units. 0 if it belongs to no line. */
int python_code_line(const PythonCode *code, unsigned minor, int64_t instruction);
bool python_object_has_type(const Memory *memory, uint64_t object, const char *expected_name);
