#include "report/bundle.h"

#include <time.h>

#include "lib/base/error.h"
#include "lib/base/json-spans.h"
#include "lib/base/libarchive.h"

enum {
    /* Of the member and those before it. 10,000 threads take a tenth of this. */
    MAX_READ_SIZE = 512 << 20,
    MAX_MEMBERS = 4096
};

struct BundleWriter {
    struct archive *archive;
    bool failed;
};

BundleWriter *bundle_writer_new(int fd)
{
    BundleWriter *writer = g_new0(BundleWriter, 1);
    struct archive *archive = writer->archive = ARCHIVE(write_new)();
    /* Padding after the compressed stream would make the zstd program complain. */
    writer->failed = ARCHIVE(write_set_format_pax_restricted)(archive) != ARCHIVE_OK ||
                     ARCHIVE(write_add_filter_zstd)(archive) != ARCHIVE_OK ||
                     ARCHIVE(write_set_bytes_in_last_block)(archive, 1) != ARCHIVE_OK ||
                     ARCHIVE(write_open_fd)(archive, fd) != ARCHIVE_OK;
    return writer;
}

void bundle_writer_begin(BundleWriter *writer, const char *name, uint64_t size)
{
    struct archive_entry *entry = ARCHIVE(entry_new)();
    ARCHIVE(entry_set_pathname)(entry, name);
    ARCHIVE(entry_set_mode)(entry, AE_IFREG | 0600);
    ARCHIVE(entry_set_size)(entry, (la_int64_t)size);
    ARCHIVE(entry_set_mtime)(entry, time(nullptr), 0);
    writer->failed = writer->failed || ARCHIVE(write_header)(writer->archive, entry) != ARCHIVE_OK;
    ARCHIVE(entry_free)(entry);
}

void bundle_writer_append(BundleWriter *writer, const char *bytes, size_t size)
{
    writer->failed = writer->failed || ARCHIVE(write_data)(writer->archive, bytes, size) < 0;
}

void bundle_writer_add(BundleWriter *writer, const char *name, const GString *contents)
{
    bundle_writer_begin(writer, name, contents->len);
    bundle_writer_append(writer, contents->str, contents->len);
}

bool bundle_writer_finish(BundleWriter *writer, GError **error)
{
    bool written = !writer->failed && ARCHIVE(write_close)(writer->archive) == ARCHIVE_OK;
    if (!written)
        fail(error, "cannot pack the bundle: %s", ARCHIVE(error_string)(writer->archive));
    ARCHIVE(write_free)(writer->archive);
    g_free(writer);
    return written;
}

static bool fail_damaged(Archive *reader, GError **error)
{
    return fail(error, "not a hangwatch bundle, or a damaged one (%s)",
                ARCHIVE(error_string)(reader) ?: "cut short");
}

static bool seek_member(Archive *reader, const char *member, GError **error)
{
    la_int64_t total = 0;
    for (int i = 0; i < MAX_MEMBERS; i++) {
        struct archive_entry *entry;
        int result = ARCHIVE(read_next_header)(reader, &entry);
        if (result == ARCHIVE_EOF)
            break;
        if (result < ARCHIVE_WARN)
            return fail_damaged(reader, error);
        total += CLAMP(ARCHIVE(entry_size)(entry), 0, MAX_READ_SIZE + 1);
        if (total > MAX_READ_SIZE)
            return fail(error, "its report unpacks to over %d MiB", MAX_READ_SIZE >> 20);
        const char *name = ARCHIVE(entry_pathname)(entry) ?: "";
        if (g_str_equal(g_str_has_prefix(name, "./") ? name + 2 : name, member))
            return true;
    }
    return fail(error, "not a hangwatch bundle: it has no %s", member);
}

static Archive *open_member(int fd, const char *member, GError **error)
{
    g_autoptr(Archive) reader = ARCHIVE(read_new)();
    ARCHIVE(read_support_filter_zstd)(reader);
    ARCHIVE(read_support_format_tar)(reader);
    (void)lseek(fd, 0, SEEK_SET);
    if (ARCHIVE(read_open_fd)(reader, fd, 16384) != ARCHIVE_OK) {
        fail_damaged(reader, error);
        return nullptr;
    }
    return seek_member(reader, member, error) ? g_steal_pointer(&reader) : nullptr;
}

bool bundle_check_format(const json_t *json, const char *member, GError **error)
{
    json_int_t format = json_get_int(json, "format");
    if (format > BUNDLE_FORMAT)
        return fail(error, "it is in format %lld; install a newer hangwatch to read it", format);
    return format == BUNDLE_FORMAT ||
           fail(error, "not a hangwatch bundle, or a damaged one (its %s cannot be read)", member);
}

json_t *bundle_read_json(int fd, const char *member, GError **error)
{
    g_autoptr(GString) text = bundle_read_text(fd, member, error);
    g_autoptr(json_t) json = text ? json_parse_sharing(text, "threads") : nullptr;
    return text && bundle_check_format(json, member, error) ? g_steal_pointer(&json) : nullptr;
}

GString *bundle_read_text(int fd, const char *member, GError **error)
{
    g_autoptr(Archive) reader = open_member(fd, member, error);
    if (!reader)
        return nullptr;
    g_autoptr(GString) text = g_string_new(nullptr);
    char chunk[65536];
    la_ssize_t size;
    while ((size = ARCHIVE(read_data)(reader, chunk, sizeof(chunk))) > 0)
        g_string_append_len(text, chunk, size);
    return size == 0 || fail_damaged(reader, error) ? g_steal_pointer(&text) : nullptr;
}
