/* The files that --html, --output and --snapshot name. Each appears whole or not at all, and
 * replaces only a file that is known to hold no bundle, since a bundle can be in a form that
 * nothing here reads. */
#pragma once

#include <glib.h>

/* Replaces an empty file or a page, unless it is one of `input_paths`, which ends with NULL. */
bool output_file_write_page(const char *path, const GString *page, const char *const *input_paths,
                            GError **error);

/* Whether `path` is unused or an empty file. `option` is named in errors. */
bool output_file_check_bundle_path(const char *option, const char *path, GError **error);
bool output_file_write_bundle(const char *option, const char *path, int bundle_fd, GError **error);
