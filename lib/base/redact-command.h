/* The allow-list for command lines, process titles and settings. */
#pragma once

#include <math.h>

#include "lib/base/redact.h"

/* A process's view of the file system. `path` may be relative to its working directory. */
typedef struct {
    bool (*has_path)(void *data, const char *path);
    void *data;
} PathLookup;

/* These add what they drop to `redactor`. With a NULL `lookup`, no path exists. */

/* Keeps the program, its script or module, option names and harmless values. `executable` is the
 * path of the process's program; it and `command` may be NULL. */
GStrv redact_command(Redactor *redactor, char *const *command, const char *executable,
                     const PathLookup *lookup);
/* The settings that say how a GPU stack was set up, and no others. */
GStrv redact_environment(Redactor *redactor, char *const *environment, const PathLookup *lookup);
/* A log may quote a command line, as an X server's does the kernel's. */
char *redact_log(const Redactor *redactor, const char *log);
