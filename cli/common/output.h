/* Standard output, and the file that --html names. Each of these takes its text. */
#pragma once

#include "lib/base/json.h"

bool output_bytes(const char *bytes, size_t size, GError **error);
bool output_text(GString *text, GError **error);
/* On a terminal, in colour and through a pager. */
bool output_paged(GString *text, GError **error);
bool output_json(const json_t *json, GError **error);
/* `input_paths` ends with NULL; none of those files is replaced. */
bool output_page(const char *path, GString *page, const char *const *input_paths, GError **error);

/* The report in a bundle, with "bundle" set to `path`, where the user can find it. */
json_t *report_of_bundle(int fd, const char *path, GError **error);
/* As text or as JSON. */
GString *report_printed(const json_t *report, int fd, bool as_json);
/* The text in a bundle that we have just made is safe to print, which saves parsing the report. */
bool output_own_bundle(int fd, const char *path, bool as_json, GError **error);
