#include "cli/input/stream.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t BUFFER_SIZE = 65536;

void stream_set_archive_error(Stream *stream, Archive *archive)
{
    if (!stream->error)
        stream->error = g_strchomp(g_strdup(ARCHIVE(error_string)(archive) ?: "truncated"));
}

static ssize_t read_source(Stream *stream, char *buffer, size_t size)
{
    if (stream->error)
        return -1;
    ssize_t count = stream->archive ? ARCHIVE(read_data)(stream->archive, buffer, size)
                                    : TEMP_FAILURE_RETRY(read(stream->fd, buffer, size));
    if (count < 0 && stream->archive)
        stream_set_archive_error(stream, stream->archive);
    else if (count < 0)
        stream->error = g_strdup(g_strerror(errno));
    else if (stream->byte_budget && (*stream->byte_budget -= count) < 0)
        stream->error = g_strdup("it unpacks to more than the limit for one file");
    return stream->error ? -1 : count;
}

ssize_t stream_read(Stream *stream, char *buffer, size_t size)
{
    size_t count = MIN(size, stream->head_size - stream->head_offset);
    if (count == 0)
        return read_source(stream, buffer, size);
    memcpy(buffer, stream->head + stream->head_offset, count);
    stream->head_offset += count;
    return (ssize_t)count;
}

typedef struct {
    const char *name; /* NULL for UTF-8. */
    size_t unit_size, ascii_offset, mark_size;
} Encoding;

/* By the byte order mark, or by the zero bytes around a first character that is ASCII. */
static Encoding detect_encoding(const Stream *stream)
{
    static const struct {
        const char *mark;
        Encoding encoding;
    } known[] = {
        {"\xff\xfe\0\0", {"UTF-32LE", 4, 0, 4}}, {"\0\0\xfe\xff", {"UTF-32BE", 4, 3, 4}},
        {"\xff\xfe", {"UTF-16LE", 2, 0, 2}},     {"\xfe\xff", {"UTF-16BE", 2, 1, 2}},
        {"\xef\xbb\xbf", {nullptr, 1, 0, 3}},
    };
    const char *head = stream->head;
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (stream->head_size >= known[i].encoding.mark_size &&
            memcmp(head, known[i].mark, known[i].encoding.mark_size) == 0)
            return known[i].encoding;
    if (head[0] && !head[1] && head[2] && !head[3])
        return (Encoding){"UTF-16LE", 2, 0, 0};
    if (!head[0] && head[1] && !head[2] && head[3])
        return (Encoding){"UTF-16BE", 2, 1, 0};
    return (Encoding){.unit_size = 1};
}

Content stream_detect_content(Stream *stream)
{
    for (ssize_t count; stream->head_size < STREAM_HEAD_SIZE; stream->head_size += (size_t)count)
        if ((count = read_source(stream, stream->head + stream->head_size,
                                 STREAM_HEAD_SIZE - stream->head_size)) <= 0)
            break;
    if (stream->head_size == 0)
        return CONTENT_EMPTY;
    if (memcmp(stream->head, (char[STREAM_HEAD_SIZE]){}, STREAM_HEAD_SIZE) == 0)
        return CONTENT_ZEROS;
    const Encoding encoding = detect_encoding(stream);
    char text[STREAM_HEAD_SIZE + 1] = {};
    size_t length = 0;
    for (size_t i = encoding.mark_size + encoding.ascii_offset; i < stream->head_size;
         i += encoding.unit_size) {
        char c = text[length++] = stream->head[i];
        /* Every archive and compressed stream has a control character in its header. */
        if (!encoding.name && g_ascii_iscntrl(c) && !g_ascii_isspace(c) && c != '\033')
            return CONTENT_BINARY;
    }
    char first = text[strspn(text, " \t\r\n[")];
    return first == '{' || !first ? CONTENT_JSON : CONTENT_TEXT;
}

GString *stream_read_text(Stream *stream, size_t max_size)
{
    const Encoding encoding = detect_encoding(stream);
    stream->head_offset = encoding.mark_size;
    g_autoptr(GString) text = g_string_new(nullptr);
    char chunk[BUFFER_SIZE];
    for (ssize_t count;
         text->len <= max_size && (count = stream_read(stream, chunk, sizeof(chunk))) > 0;)
        g_string_append_len(text, chunk, count);
    if (!stream->error && text->len > max_size)
        stream->error = g_strdup_printf("it unpacks to over %zu MiB", max_size >> 20);
    if (stream->error)
        return nullptr;
    if (!encoding.name)
        return g_steal_pointer(&text);
    gsize size;
    g_autofree char *converted =
        g_convert(text->str, (gssize)text->len, "UTF-8", encoding.name, nullptr, &size, nullptr);
    if (converted)
        return g_string_new_len(converted, (gssize)size);
    stream->error = g_strdup_printf("it is not valid %s", encoding.name);
    return nullptr;
}

static la_ssize_t read_block(Archive *, void *data, const void **block)
{
    Stream *stream = data;
    *block = stream->buffer;
    return stream_read(stream, stream->buffer, BUFFER_SIZE);
}

bool stream_open_archive(Stream *stream, Archive *archive)
{
    stream->buffer = g_malloc(BUFFER_SIZE);
    return ARCHIVE(read_open)(archive, stream, nullptr, read_block, nullptr) == ARCHIVE_OK;
}

void stream_clear(Stream *stream)
{
    g_free(stream->error);
    g_free(stream->buffer);
}
