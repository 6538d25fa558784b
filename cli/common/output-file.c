#include "cli/common/output-file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/input/files.h"
#include "cli/input/stream.h"
#include "lib/base/error.h"
#include "report/store.h"

static bool write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t written; size > 0; bytes += written, size -= (size_t)written)
        if ((written = write(fd, bytes, size)) < 0)
            return false;
    return true;
}

/* Another process may have created `to` since it was checked. NFS has no RENAME_NOREPLACE. */
static bool rename_exclusive(const char *from, const char *to)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && link(from, to) == 0 && unlink(from) == 0);
}

/* `mode` is subject to the umask. */
static bool write_atomically(const char *path, const char *bytes, size_t size, mode_t mode,
                             bool may_replace, GError **error)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *partial = g_build_filename(directory, PARTIAL_PREFIX "XXXXXX", nullptr);
    /* RLIMIT_FSIZE is then an error, after which the partial file is removed. */
    (void)signal(SIGXFSZ, SIG_IGN);
    auto_fd int fd = g_mkstemp_full(partial, O_WRONLY | O_CLOEXEC, (int)mode);
    if (fd < 0 || !write_all(fd, bytes, size) || fsync(fd) < 0 ||
        !(may_replace ? rename(partial, path) == 0 : rename_exclusive(partial, path))) {
        fail_errno(error, "cannot write %s", path);
        if (fd >= 0)
            (void)unlink(partial);
        return false;
    }
    auto_fd int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void)fsync(directory_fd);
    return true;
}

static bool is_same_file(const struct stat *first, const struct stat *second)
{
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

static bool is_input(const struct stat *file, const char *const *input_paths)
{
    for (struct stat input; *input_paths; input_paths++)
        if ((g_str_equal(*input_paths, STDIN_PATH) ? fstat(STDIN_FILENO, &input)
                                                   : stat(*input_paths, &input)) == 0 &&
            is_same_file(file, &input))
            return true;
    return false;
}

/* Plain text that is HTML by its start or by its file name. */
static bool is_page(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    g_auto(Stream) stream = {.fd = fd};
    if (stream_detect_content(&stream) != CONTENT_TEXT)
        return false;
    g_autofree char *head = g_strndup(stream.head, stream.head_size);
    return g_regex_match_simple("^\\s*<(!doctype )?html", head, G_REGEX_CASELESS | G_REGEX_RAW,
                                0) ||
           g_regex_match_simple("\\.html?$", path, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool write_in_place(const char *path, const GString *page, GError **error)
{
    auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    return (fd >= 0 && write_all(fd, page->str, page->len)) ||
           fail_errno(error, "cannot write %s", path);
}

bool output_file_write_page(const char *path, const GString *page, const char *const *input_paths,
                            GError **error)
{
    struct stat file;
    if (lstat(path, &file) < 0)
        return write_atomically(path, page->str, page->len, 0666, false, error);
    /* A dangling link, a pipe or a terminal has no contents to lose. */
    if (stat(path, &file) < 0 || S_ISFIFO(file.st_mode) || S_ISCHR(file.st_mode))
        return write_in_place(path, page, error);
    if (is_input(&file, input_paths))
        return fail(error, "--html would overwrite the input %s; give it a new file name", path);
    g_autofree char *target = realpath(path, nullptr);
    if (!S_ISREG(file.st_mode) || (file.st_size > 0 && !is_page(target ?: path)))
        return fail(error,
                    "--html would overwrite %s, which is not a page and may be a bundle; give it a "
                    "new file name",
                    path);
    /* The caller may hold an empty file open, as it does /dev/stdout. */
    if (file.st_size == 0)
        return write_in_place(path, page, error);
    if (!target || faccessat(AT_FDCWD, target, W_OK, AT_EACCESS) < 0)
        return fail_errno(error, "cannot write %s", path);
    if (!write_atomically(target, page->str, page->len, file.st_mode & ACCESSPERMS, true, error))
        return false;
    (void)chmod(target, file.st_mode & ACCESSPERMS);
    return true;
}

static bool check_bundle_path(const char *option, const char *path, bool *exists, GError **error)
{
    struct stat file;
    if (!(*exists = lstat(path, &file) == 0))
        return true;
    if (!S_ISREG(file.st_mode))
        return fail(error, "%s is not a regular file; give %s a file's name", path, option);
    return file.st_size == 0 ||
           fail(error, "not saved: %s would overwrite %s; remove it, or give a new file name",
                option, path);
}

bool output_file_check_bundle_path(const char *option, const char *path, GError **error)
{
    return check_bundle_path(option, path, &(bool){}, error);
}

bool output_file_write_bundle(const char *option, const char *path, int bundle_fd, GError **error)
{
    bool exists;
    g_autoptr(GMappedFile) bytes = g_mapped_file_new_from_fd(bundle_fd, FALSE, error);
    return bytes && check_bundle_path(option, path, &exists, error) &&
           write_atomically(path, g_mapped_file_get_contents(bytes),
                            g_mapped_file_get_length(bytes), 0600, exists, error);
}
