/* A directory of bundles. */
#pragma once

#include <math.h>
#include <sys/types.h>

#include "lib/config/config.h"

#define SYSTEM_STORE "/var/lib/hangwatch"
/* Begins the name of a file that is still being written. */
#define PARTIAL_PREFIX ".partial-"

/* HANGWATCH_STORE, or the default; always absolute. */
char *store_directory(bool is_daemon);
bool store_create(const char *directory, GError **error);

typedef struct {
    const char *directory;
    StoreLimits limits; /* All zero for no quota, in store_add only. */
    uid_t owner;
    bool is_automatic; /* Nobody asked for it, so the limits may remove it later. */
    void (*log)(const char *message);
} StoreRequest;

/* Fails if the request is not automatic and the owner's non-automatic bundles are at a limit. */
bool store_check_quota(const StoreRequest *request, GError **error);
/* Copies a bundle in, named after its `summary`, if the quota allows. It appears whole and on disk,
 * or not at all, and replaces nothing. Returns its path. */
char *store_add(const StoreRequest *request, int bundle_fd, const json_t *summary, GError **error);
/* The same, and removes the automatic bundles that exceed the limits, logging each. */
char *store_save(const StoreRequest *request, int bundle_fd, const json_t *summary, GError **error);

typedef struct {
    char *path;
    double age, size;
    uid_t owner;
} StoredFile;

/* An array of StoredFile, newest first: those whose names match a regular expression. `directories`
 * ends with NULL. */
GArray *store_files(const char *const *directories, const char *pattern);
/* With "bundle" set to the path; NULL if the caller cannot read it. */
json_t *store_summary(const char *bundle);

/* A bundle never changes, so its outcome is kept beside it. */
void store_mark_recovered(const char *bundle);
bool store_process_is_alive(const json_t *summary);
const char *store_outcome(const json_t *summary);
