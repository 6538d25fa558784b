/* Reads of small files and directories, by a formatted path. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads a whole small file. Returns NULL with errno set on failure. */
char *read_file(const char *format, ...) G_GNUC_PRINTF(1, 2);
GString *read_bytes(const char *path);
char *read_link(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* The entries of a directory that are numbers, as an array of int; NULL on failure. */
GArray *read_numbered_entries(const char *format, ...) G_GNUC_PRINTF(1, 2);
