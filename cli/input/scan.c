#include "cli/input/scan.h"

#include <string.h>
#include <sys/stat.h>

#include "cli/input/stream.h"
#include "lib/base/each.h"
#include "lib/base/text.h"
#include "report/bundle.h"

/* For one file, at all levels together. 10,000 threads take a tenth of MAX_REPORT_SIZE. */
static constexpr int64_t MAX_REPORT_SIZE = 512 << 20;
static constexpr int64_t MAX_UNPACKED_SIZE = 64LL << 30;
static constexpr int MAX_ITEM_COUNT = 1'000'000;
static constexpr int MAX_DEPTH = 8;
static constexpr int MAX_NAME_LENGTH = 1024;
/* A larger core file ends its bundle unread. */
static constexpr int64_t MAX_SKIPPED_CORE_SIZE = 16 << 20;

typedef struct {
    char *name, *reason;
} Skip;

typedef struct {
    const InputVisitor *visitor;
    GHashTable *report_counts; /* By name. */
    GArray *skips;             /* Deferred, as a bundle's members can precede its report. */
    int64_t byte_budget;
    int item_count, depth;
} Scan;

static void clear_skip(void *item)
{
    Skip *skip = item;
    g_free(skip->name);
    g_free(skip->reason);
}

/* Takes `reason`. */
static void add_skip(Scan *scan, const char *name, char *reason)
{
    g_array_append_vals(scan->skips, &(Skip){g_strdup(name), reason}, 1);
}

static void skip_damaged(Scan *scan, const char *name, const char *cause)
{
    add_skip(scan, name, g_strdup_printf("not a hangwatch bundle, or a damaged one (%s)", cause));
}

bool is_auxiliary_member(const char *name)
{
    static const char *const members[] = {BUNDLE_SUMMARY, BUNDLE_TEXT, BUNDLE_CORE, "gpu", "proc"};
    size_t length = strcspn(name, "/");
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (strlen(members[i]) == length && strncmp(name, members[i], length) == 0)
            return true;
    return false;
}

/* Whether `name` is an auxiliary member of a bundle whose report has been read. */
static bool belongs_to_bundle(const Scan *scan, const char *name)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        g_autofree char *directory =
            is_auxiliary_member(slash + 1) ? g_strndup(name, (size_t)(slash - name)) : nullptr;
        if (directory && g_hash_table_contains(scan->report_counts, directory))
            return true;
    }
    return false;
}

static void visit_report(Scan *scan, const char *name, const RawReport *report)
{
    /* A bundle is named after what contains its report.json. */
    bool is_member = scan->depth > 0 && g_str_has_suffix(name, "/" BUNDLE_REPORT);
    char *bundle = g_strndup(name, strlen(name) - (is_member ? strlen("/" BUNDLE_REPORT) : 0));
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(scan->report_counts, bundle)) + 1;
    g_autofree char *unique =
        count > 1 ? g_strdup_printf("%s#%u", bundle, count) : g_strdup(bundle);
    g_hash_table_insert(scan->report_counts, bundle, GUINT_TO_POINTER(count));
    scan->visitor->on_report(scan->visitor->data, unique, report);
}

static bool count_item(Scan *scan)
{
    return ++scan->item_count <= MAX_ITEM_COUNT;
}

/* One report or several: in an array, or one after another as 'run --json' prints them. */
static void scan_json(Scan *scan, Stream *stream, const char *name)
{
    g_autoptr(GString) text = stream_read_text(stream, MAX_REPORT_SIZE);
    if (!text)
        return;
    JsonSpan rest = {text->str, text->str + text->len};
    int first_count = scan->item_count;
    g_autoptr(GError) first_error = nullptr;
    while ((rest.start += strspn(rest.start, " \t\r\n[],")) < rest.end && count_item(scan)) {
        g_auto(RawReport) report = {};
        if (raw_report_parse(&report, &rest, first_error ? nullptr : &first_error))
            visit_report(scan, name, &report);
    }
    if (first_error)
        add_skip(scan, name, g_strdup(first_error->message));
    else if (scan->item_count == first_count)
        add_skip(scan, name, g_strdup("not a hangwatch bundle: it holds no JSON object"));
}

static void scan_stream(Scan *scan, Stream *stream, const char *name);

static char *get_member_name(const char *archive_name, struct archive_entry *entry)
{
    const char *path = ARCHIVE(entry_pathname)(entry) ?: ARCHIVE(entry_pathname_utf8)(entry);
    g_autofree char *relative = g_strdup_printf("/%.*s", MAX_NAME_LENGTH, path ?: "?");
    g_autofree char *canonical = g_canonicalize_filename(relative, "/");
    return g_strconcat(archive_name, "/", canonical + strspn(canonical, "/"), nullptr);
}

static void scan_member(Scan *scan, Archive *archive, struct archive_entry *entry, const char *name)
{
    /* A hard link repeats an earlier member. */
    if (ARCHIVE(entry_filetype)(entry) == AE_IFDIR || ARCHIVE(entry_hardlink)(entry))
        return;
    g_auto(Stream) member = {.archive = archive, .byte_budget = &scan->byte_budget};
    if (ARCHIVE(entry_filetype)(entry) != AE_IFREG)
        add_skip(scan, name, g_strdup("not a regular file"));
    else if (ARCHIVE(entry_is_encrypted)(entry))
        add_skip(scan, name, g_strdup("it is encrypted; unpack it first"));
    else if (g_str_equal(text_basename(name), BUNDLE_REPORT) &&
             ARCHIVE(entry_size)(entry) > MAX_REPORT_SIZE)
        add_skip(scan, name,
                 g_strdup_printf("it unpacks to over %d MiB", (int)(MAX_REPORT_SIZE >> 20)));
    else
        scan_stream(scan, &member, name);
}

/* Returns false if `archive` fails before its end. */
static bool scan_members(Scan *scan, Archive *archive, const char *name)
{
    bool is_as_written = false;
    for (int index = 0; count_item(scan); index++) {
        struct archive_entry *entry;
        int result = ARCHIVE(read_next_header)(archive, &entry);
        if (result == ARCHIVE_EOF)
            break;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return false;
        g_autofree char *member_name = get_member_name(name, entry);
        const char *path = member_name + strlen(name) + 1;
        is_as_written = index == 0 ? g_str_equal(path, BUNDLE_SUMMARY) : is_as_written;
        if (!belongs_to_bundle(scan, member_name))
            scan_member(scan, archive, entry, member_name);
        else if (is_as_written && g_str_equal(path, BUNDLE_CORE) &&
                 ARCHIVE(entry_size)(entry) > MAX_SKIPPED_CORE_SIZE)
            break;
    }
    return true;
}

/* With `seekable_fd`, that is read in place of `stream`: zip and 7z have an index. */
static void scan_archive(Scan *scan, Stream *stream, int seekable_fd, const char *name)
{
    g_autoptr(Archive) archive = ARCHIVE(read_new)();
    ARCHIVE(read_support_format_tar)(archive);
    ARCHIVE(read_support_format_zip)(archive);
    ARCHIVE(read_support_format_7zip)(archive);
    ARCHIVE(read_set_format_option)(archive, "tar", "read_concatenated_archives", "1");
    bool is_open = seekable_fd >= 0 && lseek(seekable_fd, 0, SEEK_SET) == 0
                       ? ARCHIVE(read_open_fd)(archive, seekable_fd, 65536) == ARCHIVE_OK
                       : stream_open_archive(stream, archive);
    guint skip_count = scan->skips->len;
    guint report_count = g_hash_table_size(scan->report_counts);
    scan->depth++;
    if (!is_open || !scan_members(scan, archive, name))
        stream_set_archive_error(stream, archive);
    else if (skip_count == scan->skips->len &&
             report_count == g_hash_table_size(scan->report_counts) &&
             !g_hash_table_contains(scan->report_counts, name))
        add_skip(scan, name, g_strdup("not a hangwatch bundle: it has no " BUNDLE_REPORT));
    scan->depth--;
}

static void scan_uncompressed(Scan *scan, Stream *stream, Content content, int seekable_fd,
                              const char *name)
{
    static const char *const causes[] = {
        [CONTENT_EMPTY] = "it is empty",
        [CONTENT_ZEROS] = "it begins with a block of zeros",
        [CONTENT_TEXT] = "it is text that does not begin with a JSON object",
    };
    if (stream->error)
        return;
    if (content == CONTENT_BINARY)
        scan_archive(scan, stream, seekable_fd, name);
    else if (content == CONTENT_JSON)
        scan_json(scan, stream, name);
    else
        add_skip(scan, name, g_strconcat("not a hangwatch bundle: ", causes[content], nullptr));
}

/* Decompression is a step of its own, so that its output counts against the budget. */
static void scan_binary(Scan *scan, Stream *stream, const char *name)
{
    struct stat file;
    bool is_seekable = !stream->archive && fstat(stream->fd, &file) == 0 && S_ISREG(file.st_mode) &&
                       lseek(stream->fd, 0, SEEK_CUR) == (off_t)stream->head_size;
    g_autoptr(Archive) decoder = ARCHIVE(read_new)();
    /* Not archive_read_support_filter_all, which runs other programs. */
    ARCHIVE(read_support_filter_zstd)(decoder);
    ARCHIVE(read_support_filter_gzip)(decoder);
    ARCHIVE(read_support_filter_xz)(decoder);
    ARCHIVE(read_support_filter_bzip2)(decoder);
    ARCHIVE(read_support_filter_lz4)(decoder);
    ARCHIVE(read_support_format_raw)(decoder);
    ARCHIVE(read_support_format_empty)(decoder);
    struct archive_entry *entry;
    if (!stream_open_archive(stream, decoder) ||
        ARCHIVE(read_next_header)(decoder, &entry) != ARCHIVE_OK) {
        stream_set_archive_error(stream, decoder);
        return;
    }
    g_auto(Stream) decoded = {.archive = decoder, .byte_budget = &scan->byte_budget};
    bool is_compressed = ARCHIVE(filter_count)(decoder) > 1;
    scan_uncompressed(scan, &decoded, stream_detect_content(&decoded),
                      is_seekable && !is_compressed ? stream->fd : -1, name);
    if (!stream->error)
        stream->error = g_steal_pointer(&decoded.error);
}

static void scan_stream(Scan *scan, Stream *stream, const char *name)
{
    Content content = stream_detect_content(stream);
    if (content != CONTENT_BINARY)
        scan_uncompressed(scan, stream, content, -1, name);
    else if (scan->depth < MAX_DEPTH)
        scan_binary(scan, stream, name);
    else
        add_skip(scan, name, g_strdup_printf("it is inside more than %d archives", MAX_DEPTH - 1));
    if (stream->error)
        skip_damaged(scan, name, stream->error);
}

void scan_file(int fd, const char *name, const InputVisitor *visitor)
{
    g_autoptr(GHashTable) report_counts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GArray) skips = g_array_new(FALSE, FALSE, sizeof(Skip));
    g_array_set_clear_func(skips, clear_skip);
    Scan scan = {visitor, report_counts, skips, .byte_budget = MAX_UNPACKED_SIZE};
    g_auto(Stream) stream = {.fd = fd};
    scan_stream(&scan, &stream, name);
    if (scan.item_count > MAX_ITEM_COUNT)
        add_skip(&scan, name, g_strdup_printf("it has more than %d members", MAX_ITEM_COUNT));
    FOR_EACH_VALUE(Skip, skip, skips)
        if (!belongs_to_bundle(&scan, skip->name))
            visitor->on_skip(visitor->data, skip->name, skip->reason);
}
