/* Each verb is in a file of its own. */
#pragma once

#include <glib.h>

typedef struct {
    const char *target; /* May be NULL. */
    gboolean json;
    gboolean watch;
    gboolean kill;
    gboolean tree;
    gboolean core;
    gboolean markdown;
    gboolean symbolize;
    char *html;
    char *job;
    char *output;
    char *snapshot;
    char *config;
    char *timeout;
    double timeout_seconds; /* 0 for none. */
    char **command;         /* All the operands. */
} Arguments;

bool verb_doctor(const Arguments *arguments, GError **error);
bool verb_dump(const Arguments *arguments, GError **error);
bool verb_list(const Arguments *arguments, GError **error);
bool verb_merge(const Arguments *arguments, GError **error);
bool verb_replay(const Arguments *arguments, GError **error);
/* Exits as the command did, once that has started. */
bool verb_run(const Arguments *arguments, GError **error);
bool verb_show(const Arguments *arguments, GError **error);
bool verb_stack(const Arguments *arguments, GError **error);
bool verb_status(const Arguments *arguments, GError **error);
bool verb_watch(const Arguments *arguments, GError **error);
