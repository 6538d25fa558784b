#include "lib/procfs/descriptors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/model/descriptor.h"

static constexpr double OPTIONAL_DESCRIPTOR_SHARE = 0.75;

/* Only under /dev: a stat anywhere else could wait on a hung file system. */
static dev_t device_number(pid_t tid, const Descriptor *descriptor)
{
    if (!g_str_has_prefix(descriptor->target, "/dev/"))
        return 0;
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", tid, descriptor->fd);
    struct stat file;
    return stat(link, &file) == 0 && S_ISCHR(file.st_mode) ? file.st_rdev : 0;
}

GArray *descriptors_read(pid_t tid)
{
    GArray *descriptors = descriptors_new();
    g_autoptr(GArray) numbers = read_numbered_entries("/proc/%d/fd", tid);
    for (guint i = 0; numbers && i < numbers->len; i++) {
        Descriptor descriptor = {.fd = g_array_index(numbers, int, i)};
        descriptor.target = read_link("/proc/%d/fd/%d", tid, descriptor.fd);
        if (!descriptor.target)
            continue;
        descriptor.device = device_number(tid, &descriptor);
        g_array_append_val(descriptors, descriptor);
    }
    return descriptors;
}

int descriptors_get_limit(double share)
{
    struct rlimit limit = {};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return (int)(share * (double)MIN(limit.rlim_cur, INT_MAX));
}

bool descriptors_are_available(void)
{
    auto_fd int lowest_free = open("/", O_PATH | O_CLOEXEC);
    return lowest_free >= 0 && lowest_free < descriptors_get_limit(OPTIONAL_DESCRIPTOR_SHARE);
}

GArray *epoll_entries_read(pid_t tid, int epoll_fd)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(EpollEntry));
    g_autofree char *info = read_file("/proc/%d/fdinfo/%d", tid, epoll_fd);
    for (char *cursor = info; cursor && (cursor = strstr(cursor, "\ntfd:"));) {
        EpollEntry entry = {.fd = (int)strtol(cursor + strlen("\ntfd:"), &cursor, 10)};
        if (!g_str_has_prefix(cursor, " events:"))
            break;
        entry.events = (uint32_t)strtoul(cursor + strlen(" events:"), &cursor, 16);
        g_array_append_val(entries, entry);
    }
    return entries;
}
