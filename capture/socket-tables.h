/* The two ends of local connections, from sock_diag. A network namespace's table of each protocol
 * is read once, when it is first needed. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct SocketTables SocketTables;

typedef struct {
    uint64_t inode;
    uint64_t peer;      /* While a connection waits to be accepted, the listening socket. */
    uint64_t name_hash; /* An accepted socket has its listener's name. */
    uint32_t unread;
    bool is_listening;
    bool is_accepted; /* It came from a listening socket. */
    bool is_pending;
} UnixSocket;

/* Which way data last went, at the resolution of the kernel's tick. */
typedef enum {
    TRANSFER_NOT_SENT, /* It has sent nothing, or has received data since. */
    TRANSFER_SAME_TICK,
    TRANSFER_SENT,
} LastTransfer;

/* One end of a TCP connection whose other end is in the same network namespace. */
typedef struct {
    uint64_t peer; /* As in UnixSocket. */
    uint32_t peer_unread;
    bool is_pending;
    bool is_client; /* Only the far end's port has a listener. */
    LastTransfer last_transfer;
} TcpConnection;

SocketTables *socket_tables_new(void);
void socket_tables_free(SocketTables *tables);

/* In each of these, `tid` is a thread that holds the socket. */

/* NULL for any other kind of socket. */
const UnixSocket *socket_tables_find_unix(SocketTables *tables, pid_t tid, uint64_t inode);
/* UnixSocket: the connections accepted under the name of `accepted`, which is among them. */
GPtrArray *socket_tables_list_accepted(SocketTables *tables, pid_t tid, const UnixSocket *accepted);
/* False for a listener, and if the far end is remote, closed or ambiguous. */
bool socket_tables_find_tcp(SocketTables *tables, pid_t tid, uint64_t inode,
                            TcpConnection *connection);
