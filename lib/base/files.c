#include "lib/base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/error.h"

#define FORMAT_PATH(path, format)                                                                  \
    char path[PATH_MAX];                                                                           \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    g_vsnprintf(path, sizeof(path), format, args);                                                 \
    va_end(args)

/* Not g_file_get_contents: its stat, stdio and error messages double the cost of the thousands of
 * tiny reads that a dump makes. */
GString *read_bytes(const char *path)
{
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return nullptr;
    g_autoptr(GString) bytes = g_string_new(nullptr);
    char chunk[16384];
    ssize_t size;
    while ((size = read(fd, chunk, sizeof(chunk))) > 0)
        g_string_append_len(bytes, chunk, size);
    return size < 0 ? nullptr : g_steal_pointer(&bytes);
}

char *read_file(const char *format, ...)
{
    FORMAT_PATH(path, format);
    GString *bytes = read_bytes(path);
    return bytes ? g_string_free(bytes, FALSE) : nullptr;
}

char *read_link(const char *format, ...)
{
    FORMAT_PATH(path, format);
    return g_file_read_link(path, nullptr);
}

GArray *read_numbered_entries(const char *format, ...)
{
    FORMAT_PATH(path, format);
    DIR *directory = opendir(path);
    if (!directory)
        return nullptr;
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(int));
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int number = (int)strtol(entry->d_name, nullptr, 10);
        if (g_ascii_isdigit(entry->d_name[0]))
            g_array_append_val(numbers, number);
    }
    closedir(directory);
    return numbers;
}
