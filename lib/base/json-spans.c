#include "lib/base/json-spans.h"

#include <string.h>

#define SPACE " \t\r\n"

/* Both return the first byte after the value, or NULL if the text ends first. */
static const char *skip_string(const char *cursor)
{
    while ((cursor = strchr(cursor + 1, '"'))) {
        ptrdiff_t backslash_count = 0;
        while (cursor[-1 - backslash_count] == '\\')
            backslash_count++;
        if (backslash_count % 2 == 0)
            return cursor + 1;
    }
    return nullptr;
}

static const char *skip_container(const char *cursor)
{
    size_t depth = 0;
    while (cursor && *cursor) {
        char c = *cursor;
        cursor = c == '"' ? skip_string(cursor) : cursor + 1;
        if (c == '{' || c == '[')
            depth++;
        else if ((c == '}' || c == ']') && --depth == 0)
            return cursor;
    }
    return nullptr;
}

JsonSpan json_span_inside(JsonSpan container)
{
    const char *cursor =
        container.start ? container.start + strspn(container.start, SPACE) : nullptr;
    if (!cursor || cursor >= container.end || (*cursor != '{' && *cursor != '['))
        return (JsonSpan){};
    return (JsonSpan){cursor + 1, container.end};
}

bool json_span_next(JsonSpan *rest, JsonSpan *value)
{
    if (!rest->start)
        return false;
    const char *cursor = rest->start + strspn(rest->start, SPACE ",:");
    const char *end = *cursor == '"'                     ? skip_string(cursor)
                      : *cursor == '{' || *cursor == '[' ? skip_container(cursor)
                                                         : cursor + strcspn(cursor, SPACE ",]}");
    if (!end || end == cursor || end > rest->end)
        return false;
    *value = (JsonSpan){cursor, end};
    rest->start = end;
    return true;
}

bool json_span_is_text(JsonSpan span, const char *text)
{
    size_t length = strlen(text);
    return span.end - span.start == (ptrdiff_t)length + 2 && *span.start == '"' &&
           memcmp(span.start + 1, text, length) == 0;
}

bool json_span_contains_any(JsonSpan span, const char *const *texts)
{
    for (; *texts; texts++)
        if (memmem(span.start, (size_t)(span.end - span.start), *texts, strlen(*texts)))
            return true;
    return false;
}

json_t *json_span_parse(JsonSpan span)
{
    return json_loadb(span.start, (size_t)(span.end - span.start), JSON_DECODE_ANY, nullptr);
}

typedef struct {
    const char *key;
    GHashTable *cache; /* JsonSpan to its value. */
} Sharing;

typedef json_t *(*Parser)(Sharing *sharing, JsonSpan key, JsonSpan value);

/* The ends are enough to tell most texts apart. */
static guint hash_span(const void *item)
{
    enum {
        END_SIZE = 256
    };
    const JsonSpan *span = item;
    guint hash = (guint)(span->end - span->start);
    for (const char *cursor = span->start; cursor < span->end; cursor++) {
        if (cursor - span->start == END_SIZE && span->end - cursor > END_SIZE)
            cursor = span->end - END_SIZE;
        hash = hash * 33 + (guchar)*cursor;
    }
    return hash;
}

static gboolean are_spans_equal(const void *a, const void *b)
{
    const JsonSpan *first = a;
    const JsonSpan *second = b;
    return first->end - first->start == second->end - second->start &&
           memcmp(first->start, second->start, (size_t)(first->end - first->start)) == 0;
}

static json_t *parse_shared(Sharing *sharing, JsonSpan, JsonSpan span)
{
    enum {
        MAX_CACHED = 256
    };
    json_t *value = *span.start == '[' ? g_hash_table_lookup(sharing->cache, &span) : nullptr;
    if (value)
        return json_incref(value);
    value = json_span_parse(span);
    /* The limit bounds the cost of many texts with one hash. */
    if (json_is_array(value) && g_hash_table_size(sharing->cache) < MAX_CACHED)
        g_hash_table_insert(sharing->cache, g_memdup2(&span, sizeof(span)), json_incref(value));
    return value;
}

static bool is_at_end(JsonSpan rest, char bracket)
{
    return rest.start && rest.start[strspn(rest.start, SPACE)] == bracket;
}

static json_t *parse_object(Sharing *sharing, JsonSpan span, Parser parse_member)
{
    g_autoptr(json_t) object = json_object();
    JsonSpan rest = json_span_inside(span);
    for (JsonSpan key, value; json_span_next(&rest, &key);) {
        g_autoptr(json_t) name = json_span_parse(key);
        if (!json_span_next(&rest, &value) ||
            json_object_set_new(object, json_string_value(name),
                                parse_member(sharing, key, value)) < 0)
            return nullptr;
    }
    return is_at_end(rest, '}') ? g_steal_pointer(&object) : nullptr;
}

static json_t *parse_outer_member(Sharing *sharing, JsonSpan key, JsonSpan span)
{
    if (!json_span_is_text(key, sharing->key) || *span.start != '[')
        return json_span_parse(span);
    g_autoptr(json_t) array = json_array();
    JsonSpan rest = json_span_inside(span);
    for (JsonSpan item; json_span_next(&rest, &item);)
        if (json_array_append_new(array, *item.start == '{'
                                             ? parse_object(sharing, item, parse_shared)
                                             : json_span_parse(item)) < 0)
            return nullptr;
    return is_at_end(rest, ']') ? g_steal_pointer(&array) : nullptr;
}

json_t *json_span_parse_sharing(JsonSpan span, const char *key)
{
    g_autoptr(GHashTable) cache =
        g_hash_table_new_full(hash_span, are_spans_equal, g_free, json_release);
    return parse_object(&(Sharing){key, cache}, span, parse_outer_member);
}

json_t *json_parse_sharing(const GString *text, const char *key)
{
    return json_span_parse_sharing((JsonSpan){text->str, text->str + text->len}, key);
}
