/* Finds the reports in one file by its contents, through any nesting of compression and archives.
 */
#pragma once

#include "report/raw-report.h"

/* What is inside an archive is named as if the archive were a directory. */
typedef struct {
    void (*on_report)(void *data, const char *name, const RawReport *report);
    void (*on_skip)(void *data, const char *name, const char *reason);
    void *data;
} InputVisitor;

/* Safe on any thread. */
void scan_file(int fd, const char *name, const InputVisitor *visitor);

/* Whether a bundle has an entry of this name beside its report.json. */
bool is_auxiliary_member(const char *name);
