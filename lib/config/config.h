/* The daemon's INI file. docs/configuration.md describes it. */
#pragma once

#include "lib/model/verdict.h"

typedef struct {
    double max_bundles, max_bytes; /* For each user. */
    double max_seconds, keep_free;
} StoreLimits;

typedef struct {
    double timeouts[TIMEOUT_CLASS_COUNT]; /* Seconds. */
    bool ignore;
    bool kill;
} Thresholds;

typedef struct {
    Thresholds thresholds;
    GKeyFile *file;
    GPtrArray *programs;         /* The [program] sections, in file order. */
    GHashTable *threshold_cache; /* By the combination of sections that a name matches. */
    StoreLimits store;
    GStrv command;            /* To run on each incident; may be NULL. */
    char *textfile_directory; /* NULL for no metrics. */
} Config;

#define DEFAULT_CONFIG "/etc/hangwatch.conf"

/* NULL if there is no such file. */
const char *config_default_path(void);
/* With a NULL path, the defaults. */
Config *config_load(const char *path, GError **error);
/* `name` is as the kernel has it, and so may be cut short. Not thread-safe. */
const Thresholds *config_thresholds(const Config *config, const char *name);
/* A duration as the file has them; a bare number is seconds. */
bool config_parse_duration(const char *text, double *seconds, GError **error);
void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)
