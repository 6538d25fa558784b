#include "lib/gpu/wayland-server.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/model/descriptor.h"
#include "lib/procfs/descriptors.h"

#define NAME_PREFIX "wayland-"
#define LOCK_SUFFIX ".lock"
/* The protocol, flags, type and state of a listening stream socket in /proc/net/unix. */
#define LISTENING_FIELDS " 00000000 00010000 0001 01 "

/* `prefix` starts the lock file's name. */
static bool holds_lock(const GArray *descriptors, const char *prefix)
{
    FOR_EACH_VALUE(Descriptor, file, descriptors)
        if (g_str_has_suffix(file->target, LOCK_SUFFIX) &&
            g_str_has_prefix(text_basename(file->target), prefix))
            return true;
    return false;
}

/* Two of three signs: the name, the lock file and the library. A wrapper may keep the lock, a user
 * may choose the name, and Mesa loads the library into every client. */
static bool is_wayland_socket(const char *path, const GArray *descriptors, bool has_server_library)
{
    const char *name = text_basename(path);
    g_autofree char *lock_name = g_strconcat(name, LOCK_SUFFIX, nullptr);
    bool has_conventional_name =
        g_str_has_prefix(name, NAME_PREFIX) && g_ascii_isdigit(name[strlen(NAME_PREFIX)]);
    return holds_lock(descriptors, lock_name)
               ? has_server_library || g_str_has_prefix(name, NAME_PREFIX)
               : has_server_library && has_conventional_name;
}

static bool has_epoll(const GArray *descriptors)
{
    FOR_EACH_VALUE(Descriptor, file, descriptors)
        if (descriptor_is_anonymous(file, "[eventpoll]"))
            return true;
    return false;
}

static bool holds_socket(const GArray *descriptors, uint64_t inode)
{
    FOR_EACH_VALUE(Descriptor, file, descriptors)
        if (descriptor_inode(file, "socket") == inode)
            return true;
    return false;
}

/* By inode, since libwayland watches a duplicate of the socket's descriptor. */
static int find_watching_epoll(pid_t tid, const GArray *descriptors, uint64_t inode)
{
    FOR_EACH_VALUE(Descriptor, file, descriptors) {
        g_autoptr(GArray) entries = descriptor_is_anonymous(file, "[eventpoll]")
                                        ? epoll_entries_read(tid, file->fd)
                                        : nullptr;
        FOR_EACH_VALUE(EpollEntry, entry, entries)
            if (descriptor_inode(descriptors_find(descriptors, entry->fd), "socket") == inode)
                return file->fd;
    }
    return -1;
}

int wayland_server_find_epoll(pid_t tid, const GArray *descriptors, bool has_server_library)
{
    if (!has_epoll(descriptors) || (!has_server_library && !holds_lock(descriptors, NAME_PREFIX)))
        return -1;
    g_autofree char *sockets = read_file("/proc/%d/net/unix", tid);
    int epoll_fd = -1;
    for (char *rest = sockets, *line; epoll_fd < 0 && (line = strsep(&rest, "\n"));) {
        char *cursor = strstr(line, LISTENING_FIELDS);
        uint64_t inode = cursor ? strtoull(cursor + strlen(LISTENING_FIELDS), &cursor, 10) : 0;
        if (inode && holds_socket(descriptors, inode) &&
            is_wayland_socket(g_strchug(cursor), descriptors, has_server_library))
            epoll_fd = find_watching_epoll(tid, descriptors, inode);
    }
    return epoll_fd;
}
