#include "capture/display-client.h"

#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/model/libraries.h"
#include "lib/procfs/access.h"

/* A program connects to its display early, so that socket has one of the lowest descriptors. */
static constexpr unsigned MAX_EXAMINED_SOCKETS = 16;

/* Returns the process that made the listening socket; 0 if it is no display's. */
static pid_t get_display_creator(int socket)
{
    struct sockaddr_un address = {};
    struct ucred peer = {};
    if (socket < 0 ||
        getpeername(socket, (struct sockaddr *)&address, &(socklen_t){sizeof(address) - 1}) != 0 ||
        address.sun_family != AF_UNIX)
        return 0;
    /* An abstract name starts with a zero byte. */
    const char *path = address.sun_path + 1;
    if (strstr(path, "/.X11-unix/X") || strstr(path, "/wayland-"))
        (void)getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer.pid;
}

/* The creator may be a wrapper, a service manager or Xwayland's compositor. Those keep the
 * listening socket, which is the far end of a pending connection, but hold no accepted one. */
static pid_t find_server(Holders *holders, const UnixSocket *connection, pid_t creator)
{
    const GArray *far_ends =
        connection && connection->peer ? holders_of_socket(holders, connection->peer) : nullptr;
    pid_t other = 0;
    FOR_EACH_VALUE(Holder, holder, far_ends) {
        if (holder->pid != creator)
            other = other ?: holder->pid;
        else if (!connection->is_pending)
            return creator;
    }
    return other ?: creator;
}

void display_client_find_server(Holders *holders, Process *process)
{
    if (!maps_have_library(process->maps, LIBRARY_DISPLAY_CLIENT))
        return;
    unsigned socket_count = 0;
    FOR_EACH_VALUE(Descriptor, file, process->descriptors) {
        uint64_t inode = descriptor_inode(file, "socket");
        auto_fd int socket = inode && socket_count++ < MAX_EXAMINED_SOCKETS
                                 ? access_descriptor(process->pid, file->fd)
                                 : -1;
        pid_t creator = get_display_creator(socket);
        if (!creator)
            continue;
        int unread_bytes = 0;
        (void)ioctl(socket, SIOCOUTQ, &unread_bytes);
        process->has_unread_requests = unread_bytes > 0;
        process->display_pid =
            find_server(holders, holders_unix_socket(holders, process->tid, inode), creator);
        return;
    }
}
