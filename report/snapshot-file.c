#include "report/snapshot-file.h"

#include "lib/base/error.h"
#include "lib/base/libarchive.h"
#include "lib/model/serialization/snapshot-json.h"

/* A process with 10,000 threads takes 16 MiB. */
static constexpr size_t MAX_JSON_SIZE = 256 << 20;
static constexpr size_t CHUNK_SIZE = 65536;
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool snapshot_file_compress(int json_fd, int output_fd, GError **error)
{
    g_autoptr(GMappedFile) json = g_mapped_file_new_from_fd(json_fd, FALSE, error);
    if (!json)
        return false;
    struct archive *writer = ARCHIVE(write_new)();
    struct archive_entry *entry = ARCHIVE(entry_new)();
    ARCHIVE(entry_set_filetype)(entry, AE_IFREG);
    bool is_written = ARCHIVE(write_set_format_raw)(writer) == ARCHIVE_OK &&
                      ARCHIVE(write_add_filter_zstd)(writer) == ARCHIVE_OK &&
                      ARCHIVE(write_set_bytes_in_last_block)(writer, 1) == ARCHIVE_OK &&
                      ARCHIVE(write_open_fd)(writer, output_fd) == ARCHIVE_OK &&
                      ARCHIVE(write_header)(writer, entry) == ARCHIVE_OK &&
                      ARCHIVE(write_data)(writer, g_mapped_file_get_contents(json),
                                          g_mapped_file_get_length(json)) >= 0 &&
                      ARCHIVE(write_close)(writer) == ARCHIVE_OK;
    if (!is_written)
        fail(error, "cannot compress the snapshot: %s", ARCHIVE(error_string)(writer));
    ARCHIVE(entry_free)(entry);
    ARCHIVE(write_free)(writer);
    return is_written;
}

static bool decompress(int fd, GString *text, GError **error)
{
    g_autoptr(Archive) reader = ARCHIVE(read_new)();
    ARCHIVE(read_support_filter_zstd)(reader);
    ARCHIVE(read_support_filter_gzip)(reader);
    ARCHIVE(read_support_filter_xz)(reader);
    ARCHIVE(read_support_filter_bzip2)(reader);
    ARCHIVE(read_support_format_raw)(reader);
    ARCHIVE(read_support_format_empty)(reader);
    struct archive_entry *entry;
    int result =
        ARCHIVE(read_open_fd)(reader, fd, CHUNK_SIZE) ?: ARCHIVE(read_next_header)(reader, &entry);
    char chunk[CHUNK_SIZE];
    la_ssize_t size = result < ARCHIVE_OK ? -1 : 0;
    while (result == ARCHIVE_OK && (size = ARCHIVE(read_data)(reader, chunk, sizeof(chunk))) > 0)
        if (g_string_append_len(text, chunk, size)->len > MAX_JSON_SIZE)
            return fail(error, "it unpacks to over %zu MiB, which is the limit for a snapshot",
                        MAX_JSON_SIZE >> 20);
    return size == 0 ||
           fail(error, "cannot read it: %s", ARCHIVE(error_string)(reader) ?: "it is truncated");
}

bool snapshot_file_read(int fd, Snapshot *snapshot, GError **error)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    if (!decompress(fd, text, error))
        return false;
    size_t offset = g_str_has_prefix(text->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    json_error_t failure;
    g_autoptr(json_t) json = json_loadb(text->str + offset, text->len - offset, 0, &failure);
    if (!json && strstr(text->str, "\"snapshot_format\""))
        return fail(error, "a damaged snapshot: %s, on line %d", failure.text, failure.line);
    return snapshot_from_json(json, snapshot, error);
}
