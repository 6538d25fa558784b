/* A bundle's bytes: a zstd-compressed tar archive. docs/bundles.md describes its members. */
#pragma once

#include "lib/base/json.h"

enum {
    BUNDLE_FORMAT = 1
};

/* The summary comes first in the archive, so that listing need not unpack the rest. */
#define BUNDLE_SUMMARY "summary.json"
#define BUNDLE_REPORT "report.json"
#define BUNDLE_TEXT "report.txt"
#define BUNDLE_CORE "core"

typedef struct BundleWriter BundleWriter;

BundleWriter *bundle_writer_new(int fd);
void bundle_writer_add(BundleWriter *writer, const char *name, const GString *contents);
/* The same in pieces, which must add up to `size`. */
void bundle_writer_begin(BundleWriter *writer, const char *name, uint64_t size);
void bundle_writer_append(BundleWriter *writer, const char *bytes, size_t size);
/* Frees the writer, and reports any failure since it was made. */
bool bundle_writer_finish(BundleWriter *writer, GError **error);

/* Reads a JSON member, from the start of the file. */
json_t *bundle_read_json(int fd, const char *member, GError **error);
/* The same member unparsed, and the check that its reader then owes. */
GString *bundle_read_text(int fd, const char *member, GError **error);
bool bundle_check_format(const json_t *json, const char *member, GError **error);
