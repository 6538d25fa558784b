#include "capture/socket-tables.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/hash.h"

typedef struct {
    struct in6_addr address; /* IPv4 is mapped, since a dual-stack listener accepts it so. */
    uint16_t port;
} Endpoint;

typedef struct {
    Endpoint local, remote;
    uint32_t inode;  /* 0 until it is accepted. */
    uint32_t unread; /* For a listener, the length of its accept queue. */
    bool is_listening;
    LastTransfer last_transfer;
} TcpSocket;

struct SocketTables {
    GHashTable *unix_sockets;  /* Inode to UnixSocket. */
    GHashTable *unix_networks; /* The namespaces whose sockets are in. */
    GHashTable *tcp_networks;  /* A namespace to its array of TcpSocket. */
};

typedef void MessageHandler(void *table, const struct nlmsghdr *header);

SocketTables *socket_tables_new(void)
{
    SocketTables *tables = g_new(SocketTables, 1);
    *tables = (SocketTables){
        g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref),
    };
    return tables;
}

void socket_tables_free(SocketTables *tables)
{
    g_hash_table_unref(tables->unix_sockets);
    g_hash_table_unref(tables->unix_networks);
    g_hash_table_unref(tables->tcp_networks);
    g_free(tables);
}

static char *read_network_name(pid_t tid)
{
    return read_link("/proc/%d/ns/net", tid) ?: g_strdup("");
}

/* A netlink socket belongs for good to the namespace that it was made in. */
static int open_diagnostics(pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", tid);
    auto_fd int ours = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    auto_fd int theirs = open(path, O_RDONLY | O_CLOEXEC);
    bool has_moved = ours >= 0 && setns(theirs, CLONE_NEWNET) == 0;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (has_moved)
        (void)setns(ours, CLONE_NEWNET);
    return fd;
}

static void dump_sockets(int fd, const void *request, size_t size, MessageHandler *handle,
                         void *table)
{
    struct nlmsghdr request_header = {.nlmsg_len = (uint32_t)NLMSG_LENGTH(size),
                                      .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                                      .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    struct iovec parts[] = {{&request_header, sizeof(request_header)}, {(void *)request, size}};
    if (sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)}, 0) < 0)
        return;
    uint32_t buffer[8192];
    for (ssize_t left; (left = recv(fd, buffer, sizeof(buffer), 0)) > 0;)
        for (const struct nlmsghdr *header = (void *)buffer; NLMSG_OK(header, left);
             header = NLMSG_NEXT(header, left)) {
            if (header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
                return;
            handle(table, header);
        }
}

static UnixSocket *ensure_unix_socket(GHashTable *sockets, uint32_t inode)
{
    UnixSocket *socket = g_hash_table_lookup(sockets, GUINT_TO_POINTER(inode));
    if (!socket) {
        g_hash_table_insert(sockets, GUINT_TO_POINTER(inode), socket = g_new0(UnixSocket, 1));
        socket->inode = inode;
    }
    return socket;
}

static uint64_t hash_name(const struct rtattr *name)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < RTA_PAYLOAD(name); i++)
        hash = hash_mix(hash, ((const uint8_t *)RTA_DATA(name))[i]);
    return hash;
}

static void add_unix_socket(void *sockets, const struct nlmsghdr *header)
{
    const struct unix_diag_msg *message = NLMSG_DATA(header);
    UnixSocket *socket = ensure_unix_socket(sockets, message->udiag_ino);
    socket->is_listening = message->udiag_state == TCP_LISTEN;
    unsigned left = header->nlmsg_len - NLMSG_LENGTH(sizeof(*message));
    for (const struct rtattr *part = (const void *)(message + 1); RTA_OK(part, left);
         part = RTA_NEXT(part, left)) {
        const uint32_t *values = RTA_DATA(part);
        /* Anyone who knows a datagram socket's name can write to it. */
        if (part->rta_type == UNIX_DIAG_PEER && values[0] && message->udiag_type != SOCK_DGRAM)
            socket->peer = values[0];
        if (part->rta_type == UNIX_DIAG_RQLEN)
            socket->unread = values[0];
        if (part->rta_type == UNIX_DIAG_NAME) {
            socket->is_accepted = !socket->is_listening;
            socket->name_hash = hash_name(part);
        }
        for (size_t i = 0;
             part->rta_type == UNIX_DIAG_ICONS && i < RTA_PAYLOAD(part) / sizeof(*values); i++) {
            ensure_unix_socket(sockets, values[i])->peer = message->udiag_ino;
            ensure_unix_socket(sockets, values[i])->is_pending = true;
        }
    }
}

static void load_unix_sockets(SocketTables *tables, pid_t tid)
{
    static const struct unix_diag_req request = {
        .sdiag_family = AF_UNIX,
        .udiag_states = UINT32_MAX,
        .udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_ICONS | UDIAG_SHOW_RQLEN,
    };
    if (!g_hash_table_add(tables->unix_networks, read_network_name(tid)))
        return;
    auto_fd int fd = open_diagnostics(tid);
    dump_sockets(fd, &request, sizeof(request), add_unix_socket, tables->unix_sockets);
}

const UnixSocket *socket_tables_find_unix(SocketTables *tables, pid_t tid, uint64_t inode)
{
    if (inode == 0)
        return nullptr;
    if (!g_hash_table_contains(tables->unix_sockets, GSIZE_TO_POINTER(inode)))
        load_unix_sockets(tables, tid);
    return g_hash_table_lookup(tables->unix_sockets, GSIZE_TO_POINTER(inode));
}

GPtrArray *socket_tables_list_accepted(SocketTables *tables, pid_t tid, const UnixSocket *accepted)
{
    /* Both ends of a connection are in the namespace of the client, which may be a container. */
    load_unix_sockets(tables, tid);
    GPtrArray *sockets = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tables->unix_sockets);
    for (UnixSocket *socket; g_hash_table_iter_next(&iterator, nullptr, (void **)&socket);)
        if (socket->is_accepted && socket->name_hash == accepted->name_hash)
            g_ptr_array_add(sockets, socket);
    return sockets;
}

static Endpoint make_endpoint(uint8_t family, const uint32_t address[static 4], uint16_t port)
{
    const uint32_t mapped[] = {0, 0, htonl(0xffff), address[0]};
    Endpoint endpoint = {.port = port};
    memcpy(&endpoint.address, family == AF_INET ? mapped : address, sizeof(endpoint.address));
    return endpoint;
}

/* The times since a transfer also run from the connection's start, hence the byte counts. */
static LastTransfer get_last_transfer(const struct rtattr *attribute)
{
    /* The kernel's struct tcp_info, of which the C library may declare only the start. */
    constexpr size_t BYTES_ACKED_OFFSET = 120;
    struct {
        uint64_t acked, received;
    } bytes;
    struct tcp_info info = {};
    if (RTA_PAYLOAD(attribute) < BYTES_ACKED_OFFSET + sizeof(bytes))
        return TRANSFER_NOT_SENT;
    memcpy(&info, RTA_DATA(attribute), MIN(sizeof(info), RTA_PAYLOAD(attribute)));
    memcpy(&bytes, (const char *)RTA_DATA(attribute) + BYTES_ACKED_OFFSET, sizeof(bytes));
    /* A client's SYN counts as one byte. */
    if (bytes.acked <= 1 || info.tcpi_last_data_sent > info.tcpi_last_data_recv)
        return TRANSFER_NOT_SENT;
    return bytes.received == 0 || info.tcpi_last_data_sent < info.tcpi_last_data_recv
               ? TRANSFER_SENT
               : TRANSFER_SAME_TICK;
}

static void add_tcp_socket(void *sockets, const struct nlmsghdr *header)
{
    const struct inet_diag_msg *message = NLMSG_DATA(header);
    const struct inet_diag_sockid *id = &message->id;
    TcpSocket socket = {
        .local = make_endpoint(message->idiag_family, id->idiag_src, id->idiag_sport),
        .remote = make_endpoint(message->idiag_family, id->idiag_dst, id->idiag_dport),
        .inode = message->idiag_inode,
        .unread = message->idiag_rqueue,
        .is_listening = message->idiag_state == TCP_LISTEN,
    };
    unsigned left = header->nlmsg_len - NLMSG_LENGTH(sizeof(*message));
    for (const struct rtattr *part = (const void *)(message + 1); RTA_OK(part, left);
         part = RTA_NEXT(part, left))
        if (part->rta_type == INET_DIAG_INFO)
            socket.last_transfer = get_last_transfer(part);
    /* Until it is closed, a socket in this state has an inode; after, it times out. */
    if (socket.inode || message->idiag_state != TCP_FIN_WAIT2)
        g_array_append_val(sockets, socket);
}

static const GArray *load_tcp_sockets(SocketTables *tables, pid_t tid)
{
    g_autofree char *network = read_network_name(tid);
    GArray *sockets = g_hash_table_lookup(tables->tcp_networks, network);
    if (sockets)
        return sockets;
    sockets = g_array_new(FALSE, FALSE, sizeof(TcpSocket));
    g_hash_table_insert(tables->tcp_networks, g_steal_pointer(&network), sockets);
    struct inet_diag_req_v2 request = {
        .sdiag_family = AF_INET,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_ext = 1 << (INET_DIAG_INFO - 1),
        /* The last two are the ends of a connection after shutdown(SHUT_WR). */
        .idiag_states =
            1 << TCP_LISTEN | 1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT,
    };
    auto_fd int fd = open_diagnostics(tid);
    dump_sockets(fd, &request, sizeof(request), add_tcp_socket, sockets);
    request.sdiag_family = AF_INET6;
    dump_sockets(fd, &request, sizeof(request), add_tcp_socket, sockets);
    return sockets;
}

static bool is_same_endpoint(const Endpoint *a, const Endpoint *b)
{
    return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

static bool is_listening_at(const TcpSocket *socket, const Endpoint *endpoint)
{
    const struct in6_addr *address = &socket->local.address;
    bool is_wildcard = IN6_IS_ADDR_UNSPECIFIED(address) ||
                       (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr32[3] == INADDR_ANY &&
                        IN6_IS_ADDR_V4MAPPED(&endpoint->address));
    return socket->is_listening && socket->local.port == endpoint->port &&
           (is_wildcard || is_same_endpoint(&socket->local, endpoint));
}

static bool has_listener(const GArray *sockets, const Endpoint *endpoint)
{
    FOR_EACH_VALUE(TcpSocket, socket, sockets)
        if (is_listening_at(socket, endpoint))
            return true;
    return false;
}

/* Its inode. 0 if several share the port and have a queue: nothing says which has a connection. */
static uint32_t find_queueing_listener(const GArray *sockets, const Endpoint *endpoint)
{
    uint32_t inode = 0;
    FOR_EACH_VALUE(TcpSocket, socket, sockets) {
        if (!is_listening_at(socket, endpoint) || socket->unread == 0)
            continue;
        if (inode)
            return 0;
        inode = socket->inode;
    }
    return inode;
}

static const TcpSocket *find_far_end(const GArray *sockets, const TcpSocket *near_end)
{
    FOR_EACH_VALUE(TcpSocket, socket, sockets)
        if (is_same_endpoint(&socket->local, &near_end->remote) &&
            is_same_endpoint(&socket->remote, &near_end->local))
            return socket;
    return nullptr;
}

bool socket_tables_find_tcp(SocketTables *tables, pid_t tid, uint64_t inode,
                            TcpConnection *connection)
{
    const GArray *sockets = load_tcp_sockets(tables, tid);
    FOR_EACH_VALUE(TcpSocket, socket, sockets) {
        const TcpSocket *far_end = socket->inode == inode ? find_far_end(sockets, socket) : nullptr;
        if (!far_end)
            continue;
        *connection = (TcpConnection){
            .peer = far_end->inode ?: find_queueing_listener(sockets, &socket->remote),
            .peer_unread = far_end->unread,
            .is_pending = far_end->inode == 0,
            .is_client =
                has_listener(sockets, &socket->remote) && !has_listener(sockets, &socket->local),
            .last_transfer = socket->last_transfer,
        };
        return connection->peer != 0;
    }
    return false;
}
