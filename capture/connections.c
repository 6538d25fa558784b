#include "capture/connections.h"

#include <sys/epoll.h>

#include "capture/private-peers.h"
#include "lib/base/each.h"
#include "lib/procfs/descriptors.h"

/* During a grab an X server stops asking for input from all clients but one. */
static GHashTable *muted_descriptors(const Process *server)
{
    GHashTable *muted = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_VALUE(Descriptor, file, server->descriptors) {
        if (server->traits->display != DISPLAY_X || !descriptor_is_anonymous(file, "[eventpoll]"))
            continue;
        g_autoptr(GArray) entries = epoll_entries_read(server->tid, file->fd);
        FOR_EACH_VALUE(EpollEntry, entry, entries)
            if (!(entry->events & EPOLLIN))
                g_hash_table_add(muted, GINT_TO_POINTER(entry->fd));
    }
    return muted;
}

static pid_t client_of(Holders *holders, const Process *server, uint64_t inode)
{
    const UnixSocket *socket = holders_unix_socket(holders, server->tid, inode);
    const GArray *clients = holders_of_socket(holders, socket->peer);
    return clients ? g_array_index(clients, Holder, 0).pid : 0;
}

void connections_read(Holders *holders, Process *server, bool identify)
{
    if (server->traits->display == DISPLAY_NONE)
        return;
    if (private_peers_is_summary(server)) {
        private_peers_read_connections(server, identify);
        return;
    }
    g_autoptr(GHashTable) muted = muted_descriptors(server);
    g_clear_pointer(&server->connections, g_array_unref);
    server->connections = g_array_new(FALSE, FALSE, sizeof(Connection));
    FOR_EACH_VALUE(Descriptor, file, server->descriptors) {
        uint64_t inode = descriptor_inode(file, "socket");
        const UnixSocket *socket = holders_unix_socket(holders, server->tid, inode);
        if (!socket || !socket->is_accepted || !socket->peer)
            continue;
        Connection connection = {
            .socket = inode,
            .is_muted = g_hash_table_contains(muted, GINT_TO_POINTER(file->fd)),
            .has_request = socket->unread > 0,
        };
        g_array_append_val(server->connections, connection);
    }
    if (identify || process_grab_holder(server))
        FOR_EACH_VALUE(Connection, connection, server->connections)
            connection->pid = client_of(holders, server, connection->socket);
}
