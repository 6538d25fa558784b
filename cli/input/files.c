#include "cli/input/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "report/bundle.h"

/* For a writer to open a FIFO. */
static constexpr int FIFO_TIMEOUT_MS = 5000;

static void clear_input_file(void *item)
{
    InputFile *file = item;
    g_free(file->path);
    g_free(file->name);
    g_free(file->selection);
    g_free(file->skip_reason);
}

GArray *input_files_new(void)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(InputFile));
    g_array_set_clear_func(files, clear_input_file);
    return files;
}

static InputFile *add_file(GArray *files, const char *path, const char *name)
{
    g_array_append_vals(files, &(InputFile){.path = g_strdup(path), .name = g_strdup(name)}, 1);
    return &g_array_index(files, InputFile, files->len - 1);
}

static void add_skipped_file(GArray *files, const char *path, const char *reason)
{
    add_file(files, path, path)->skip_reason = g_strdup(reason);
}

/* The files in which a store keeps the state of its incidents. */
static bool is_store_marker(const char *name)
{
    return g_str_has_prefix(name, ".incident-") ||
           (*name == '.' && g_str_has_suffix(name, ".recovered"));
}

static int is_listed(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return !g_str_equal(name, ".") && !g_str_equal(name, "..") && !is_store_marker(name);
}

static void add_directory(GArray *files, GHashTable *visited, const char *directory);

static void add_entry(GArray *files, GHashTable *visited, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    struct stat status;
    if (stat(path, &status) < 0)
        add_skipped_file(files, path, g_strerror(errno));
    else if (S_ISREG(status.st_mode))
        add_file(files, path, g_str_equal(name, BUNDLE_REPORT) ? directory : path);
    else if (!S_ISDIR(status.st_mode))
        add_skipped_file(files, path, "not a regular file");
    else if (*name == '.')
        add_skipped_file(files, path, "a hidden directory; name it to have it read");
    else
        add_directory(files, visited, path);
}

static bool is_regular_file(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, nullptr);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static void add_directory(GArray *files, GHashTable *visited, const char *directory)
{
    /* Links can form a cycle. */
    if (!g_hash_table_add(visited, realpath(directory, nullptr) ?: g_strdup(directory)))
        return;
    g_autofree struct dirent **entries = nullptr;
    int count = scandir(directory, &entries, is_listed, versionsort);
    if (count < 0)
        add_skipped_file(files, directory, g_strerror(errno));
    bool is_bundle = is_regular_file(directory, BUNDLE_REPORT);
    for (int i = 0; i < count; i++) {
        g_autofree struct dirent *entry = entries[i];
        guint first_index = files->len;
        add_entry(files, visited, directory, entry->d_name);
        if (is_bundle && is_auxiliary_member(entry->d_name))
            for (guint index = first_index; index < files->len; index++)
                g_array_index(files, InputFile, index).is_auxiliary = true;
    }
}

/* `path` leads through a file, as "job.zip/rank0.tar.zst" does. */
static void add_archive_member(GArray *files, const char *path)
{
    g_autofree char *archive = g_strdup(path);
    while (access(archive, F_OK) < 0 && strrchr(archive, '/'))
        *strrchr(archive, '/') = '\0';
    add_file(files, archive, archive)->selection = g_strdup(path);
}

bool input_files_add(GArray *files, const char *operand, GError **error)
{
    if (g_str_equal(operand, STDIN_PATH)) {
        add_file(files, operand, operand);
        return true;
    }
    g_autofree char *path = g_canonicalize_filename(operand, nullptr);
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    struct stat status;
    if (stat(path, &status) < 0 && errno == ENOTDIR)
        add_archive_member(files, path);
    else if (access(path, R_OK) < 0)
        return fail_errno(error, "cannot open %s", path);
    else if (S_ISDIR(status.st_mode))
        add_directory(files, visited, path);
    else
        add_file(files, path, path);
    return true;
}

/* A FIFO that no writer opens reads as empty after the timeout, and does not block forever. */
static int open_input(const char *path)
{
    if (g_str_equal(path, STDIN_PATH))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd >= 0) {
        (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, FIFO_TIMEOUT_MS);
        (void)fcntl(fd, F_SETFL, 0);
    }
    return fd;
}

typedef struct {
    const InputFile *file;
    const InputVisitor *visitor;
    size_t report_count, skip_count;
} Filter;

static bool is_selected(const Filter *filter, const char *name)
{
    const char *selection = filter->file->selection;
    return !selection || (g_str_has_prefix(name, selection) &&
                          (!name[strlen(selection)] || name[strlen(selection)] == '/'));
}

static void filter_report(void *data, const char *name, const RawReport *report)
{
    Filter *filter = data;
    if (!is_selected(filter, name))
        return;
    filter->report_count++;
    filter->visitor->on_report(filter->visitor->data, name, report);
}

static void filter_skip(void *data, const char *name, const char *reason)
{
    Filter *filter = data;
    if (!is_selected(filter, name) || filter->file->is_auxiliary)
        return;
    filter->skip_count++;
    /* The unpacked bundle's name would not say which of its files this is. */
    filter->visitor->on_skip(filter->visitor->data,
                             g_str_equal(name, filter->file->name) ? filter->file->path : name,
                             reason);
}

/* A pipe's writer would otherwise get SIGPIPE, when a core file is left unread. */
static void drain_pipe(int fd)
{
    char buffer[65536];
    if (lseek(fd, 0, SEEK_CUR) < 0 && !isatty(fd))
        while (read(fd, buffer, sizeof(buffer)) > 0)
            continue;
}

void input_file_scan(const InputFile *file, const InputVisitor *visitor)
{
    Filter filter = {.file = file, .visitor = visitor};
    auto_fd int fd = file->skip_reason ? -1 : open_input(file->path);
    if (fd < 0) {
        filter_skip(&filter, file->selection ?: file->path, file->skip_reason ?: g_strerror(errno));
        return;
    }
    scan_file(fd, file->name, &(InputVisitor){filter_report, filter_skip, &filter});
    if (filter.report_count > 0)
        drain_pipe(fd);
    else if (filter.skip_count == 0 && file->selection)
        visitor->on_skip(visitor->data, file->selection, "the archive has no such bundle");
}
