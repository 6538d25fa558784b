/* Writes what jansson would, but formats a shared value only once. Threads share a few stacks, so
 * with jansson's writer `stack --json` of 1,000 or 10,000 threads takes over twice as long. */
#include <string.h>

#include "lib/base/json.h"

typedef struct {
    size_t start, length;
    int depth;
} Written;

typedef struct {
    GString *out;
    bool is_indented;
    GHashTable *shared; /* A value that has several owners, to where it was Written. */
} Writer;

static void write_value(Writer *writer, const json_t *value, int depth);

static int append_chunk(const char *chunk, size_t size, void *out)
{
    g_string_append_len(out, chunk, (gssize)size);
    return 0;
}

static void write_by_jansson(Writer *writer, const json_t *value)
{
    json_dump_callback(value, append_chunk, writer->out,
                       JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
}

static void write_string(Writer *writer, const char *text, size_t length)
{
    size_t plain = 0;
    while (plain < length && g_ascii_isprint(text[plain]) && text[plain] != '"' &&
           text[plain] != '\\')
        plain++;
    if (plain < length) {
        g_autoptr(json_t) string = json_stringn_nocheck(text, length);
        g_autoptr(GString) escaped = g_string_new(nullptr);
        write_by_jansson(&(Writer){.out = escaped}, string);
        /* It is the one control character that JSON allows as it is. */
        g_string_replace(escaped, "\x7f", "\\u007F", 0);
        g_string_append_len(writer->out, escaped->str, (gssize)escaped->len);
        return;
    }
    g_string_append_c(writer->out, '"');
    g_string_append_len(writer->out, text, (gssize)length);
    g_string_append_c(writer->out, '"');
}

static void break_line(Writer *writer, int depth)
{
    if (!writer->is_indented)
        return;
    size_t start = g_string_append_c(writer->out, '\n')->len;
    size_t width = 2 * (size_t)depth;
    memset(g_string_set_size(writer->out, start + width)->str + start, ' ', width);
}

static void start_item(Writer *writer, size_t index, int depth)
{
    if (index > 0)
        g_string_append_c(writer->out, ',');
    break_line(writer, depth + 1);
}

static void write_container(Writer *writer, const json_t *container, int depth)
{
    size_t count = 0;
    const char *key;
    const json_t *item;
    g_string_append_c(writer->out, json_is_array(container) ? '[' : '{');
    while ((item = json_array_get(container, count))) {
        start_item(writer, count++, depth);
        write_value(writer, item, depth + 1);
    }
    json_object_foreach((json_t *)container, key, item) {
        start_item(writer, count++, depth);
        write_string(writer, key, strlen(key));
        g_string_append(writer->out, writer->is_indented ? ": " : ":");
        write_value(writer, item, depth + 1);
    }
    if (count > 0)
        break_line(writer, depth);
    g_string_append_c(writer->out, json_is_array(container) ? ']' : '}');
}

static void write_shared(Writer *writer, const json_t *container, int depth)
{
    GString *out = writer->out;
    const Written *earlier = g_hash_table_lookup(writer->shared, container);
    if (earlier && earlier->depth == depth) {
        g_string_append_len(out, out->str + earlier->start, (gssize)earlier->length);
        return;
    }
    Written written = {.start = out->len, .depth = depth};
    write_container(writer, container, depth);
    written.length = out->len - written.start;
    g_hash_table_insert(writer->shared, (json_t *)container, g_memdup2(&written, sizeof(written)));
}

static void write_value(Writer *writer, const json_t *value, int depth)
{
    if (json_is_string(value))
        write_string(writer, json_string_value(value), json_string_length(value));
    else if (!json_is_array(value) && !json_is_object(value))
        write_by_jansson(writer, value);
    else if (value->refcount > 1)
        write_shared(writer, value, depth);
    else
        write_container(writer, value, depth);
}

GString *json_format(const json_t *value, bool indented)
{
    g_autoptr(GHashTable) shared = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    Writer writer = {g_string_new(nullptr), indented, shared};
    write_value(&writer, value, 0);
    return g_string_append_c(writer.out, '\n');
}
