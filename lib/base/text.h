/* Text for people. Whatever came from a watched process passes through here on its way out. */
#pragma once

#include <glib.h>

/* Appends one line. Control characters, direction overrides and bytes that are not UTF-8 become
 * visible escapes, so the line cannot command a terminal or forge another line. */
void text_line(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Appends a paragraph, escaped like a line, indented and wrapped for 80 columns. */
void text_paragraph(GString *out, int indent, const char *text);

/* Appends the separator that goes before item `index` of `count` in "a, b and c". */
void text_list_separator(GString *out, size_t index, size_t count);

char *text_duration(double seconds);
char *text_signal_name(int number);
/* The last part of a path, pointing into it. */
const char *text_basename(const char *path);
/* `prefixes` ends with NULL. */
bool text_starts_with_any(const char *text, const char *const *prefixes);

/* `name` may be NULL. */
bool text_contains_any(const char *name, const char *const *parts);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, nullptr})

/* "exited with status 3", "was killed by SIGSEGV". */
char *exit_status_text(int status);
