/* The bytes of a file or of an archive's member, with a lookahead that identifies their format. */
#pragma once

#include <stdint.h>

#include "lib/base/libarchive.h"

/* Holds one tar header. */
static constexpr size_t STREAM_HEAD_SIZE = 512;

typedef struct {
    int fd;
    Archive *archive;     /* If set, its current member is read, and not `fd`. */
    int64_t *byte_budget; /* If set, reading fails once this is used up. */
    char *error;          /* Why reading failed; it then stays failed. */

    char head[STREAM_HEAD_SIZE];
    size_t head_size, head_offset;
    char *buffer; /* For an Archive that reads this stream. */
} Stream;

typedef enum {
    CONTENT_EMPTY,
    CONTENT_ZEROS,
    CONTENT_JSON,
    CONTENT_TEXT,
    CONTENT_BINARY,
} Content;

/* Must come before any read, and consumes nothing. */
Content stream_detect_content(Stream *stream);
/* As read(2). */
ssize_t stream_read(Stream *stream, char *buffer, size_t size);
/* All of it, converted to UTF-8 without a byte order mark. NULL sets `error`. */
GString *stream_read_text(Stream *stream, size_t max_size);
/* Makes `stream` the source of `archive`. */
bool stream_open_archive(Stream *stream, Archive *archive);
/* Sets `error` from `archive`, unless it is set. */
void stream_set_archive_error(Stream *stream, Archive *archive);

void stream_clear(Stream *stream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stream, stream_clear)
