/* A stack frame as a report records it. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The strings are borrowed, and each may be NULL. */
typedef struct {
    const char *function, *module, *file;
    const char *address, *offset; /* "0x1f40" */
    const char *signal;           /* Set in a signal trampoline. */
    int64_t line;
    bool has_line;
    bool is_python;
    bool is_plumbing; /* Interpreter code, which the Python frames replace. */
    bool is_inlined;
    bool is_guessed;
} ReportFrame;
