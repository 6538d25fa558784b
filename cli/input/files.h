/* From the paths that a user gives to the files to read. docs/bundles.md lists the forms. */
#pragma once

#include "cli/input/scan.h"

#define STDIN_PATH "-"

typedef struct {
    char *path;
    char *name;        /* Differs from `path` for an unpacked bundle, which is its directory. */
    char *selection;   /* If set, only this name is read from the archive. */
    char *skip_reason; /* If set, the file is not opened. */
    bool is_auxiliary; /* Part of an unpacked bundle, so it is no loss if it holds no report. */
} InputFile;

/* An empty array of InputFile. */
GArray *input_files_new(void);
/* `operand` is a file, a directory to search, a path into an archive, or STDIN_PATH. */
bool input_files_add(GArray *files, const char *operand, GError **error);
/* Safe on any thread. */
void input_file_scan(const InputFile *file, const InputVisitor *visitor);
