#include "capture/waits/bus-clients.h"

#include <sys/socket.h>

#include "capture/isolation.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/procfs/access.h"
#include "lib/procfs/proc.h"
#include "lib/procfs/threads.h"

/* The service may preempt the caller before that blocks, or be late in getting a CPU. */
static constexpr double MAX_LEAD_SECONDS = 0.05;
static constexpr double MAX_DELIVERY_SECONDS = 0.2;
/* More than a socket's default buffer holds. */
static constexpr size_t MAX_PEEKED_BYTES = 1 << 18;

/* The fixed part of a message's header, as the D-Bus specification gives it. */
typedef struct {
    uint8_t byte_order, type, flags, version;
    uint32_t body_size, serial, fields_size;
} MessageHeader;

enum {
    MESSAGE_METHOD_CALL = 1,
    MESSAGE_NO_REPLY_EXPECTED = 1 << 0,
    MESSAGE_VERSION = 1,
    MESSAGE_ALIGNMENT = 8,
};

/* A socket on which a call may have arrived. */
typedef struct {
    Holder holder;
    uint32_t unread;
    bool is_of_bus;
} Receiver;

typedef struct {
    const Probes *probes;
    const Thread *caller;
    const GArray *receivers;
} Query;

static size_t decode_size(const MessageHeader *header, uint32_t value)
{
    return header->byte_order == 'B' ? GUINT32_FROM_BE(value) : GUINT32_FROM_LE(value);
}

static bool contains_method_call(const uint8_t *bytes, size_t size)
{
    MessageHeader header;
    for (size_t offset = 0; offset + sizeof(header) <= size;) {
        memcpy(&header, bytes + offset, sizeof(header));
        if ((header.byte_order != 'l' && header.byte_order != 'B') ||
            header.version != MESSAGE_VERSION)
            break;
        if (header.type == MESSAGE_METHOD_CALL && !(header.flags & MESSAGE_NO_REPLY_EXPECTED))
            return true;
        size_t header_size = sizeof(header) + decode_size(&header, header.fields_size);
        offset += (header_size + MESSAGE_ALIGNMENT - 1) / MESSAGE_ALIGNMENT * MESSAGE_ALIGNMENT +
                  decode_size(&header, header.body_size);
    }
    return false;
}

/* Unread bytes alone say little: signals pile up for any stopped or inattentive client. */
static bool has_unread_call(const Receiver *receiver)
{
    auto_fd int socket =
        receiver->unread ? access_descriptor(receiver->holder.pid, receiver->holder.fd) : -1;
    int peek_offset = 0;
    socklen_t option_size = sizeof(peek_offset);
    /* A peek changes nothing, unless the socket keeps an offset for peeks. */
    if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &peek_offset, &option_size) < 0 ||
        peek_offset >= 0)
        return false;
    size_t capacity = MIN(receiver->unread, MAX_PEEKED_BYTES);
    g_autofree uint8_t *bytes = g_malloc(capacity);
    ssize_t size = recv(socket, bytes, capacity, MSG_PEEK | MSG_DONTWAIT);
    return size > 0 && contains_method_call(bytes, (size_t)size);
}

/* For a thread that has just been read. Only differences mean anything; 0 if it is not known. */
static double get_last_run_seconds(const Probes *probes, pid_t pid, const ThreadState *thread)
{
    return probes ? monotonic_seconds() - (double)thread->off_cpu_ns / 1e9
                  : thread_read_last_run_seconds(pid, thread->tid);
}

static void read_activity(const Probes *probes, double call_seconds, BusClient *client)
{
    g_autoptr(GArray) threads = probes_read_threads(probes, client->pid, nullptr);
    FOR_EACH_VALUE(ThreadState, thread, threads) {
        double delay = get_last_run_seconds(probes, client->pid, thread) - call_seconds;
        if (thread_has_exited(thread) || (thread->state != 'R' && delay < -MAX_LEAD_SECONDS))
            continue;
        bool is_in_loop = thread->state == 'S' &&
                          (thread->call.kind == CALL_POLL || thread_is_in_event_loop(thread));
        client->ran_at_call =
            client->ran_at_call || (thread->state != 'R' && delay <= MAX_DELIVERY_SECONDS);
        client->is_active = client->is_active || !is_in_loop;
        client->has_left_loop =
            client->has_left_loop || (!is_in_loop && thread->tid == client->pid);
    }
}

/* Reads other users' messages, so it runs in isolation. The reply has a BusClient for each pid. */
static void serve_client_query(const void *arguments, GByteArray *reply)
{
    const Query *query = arguments;
    pid_t pid = query->caller->process->pid;
    ThreadState caller;
    if (!probes_read_thread(query->probes, pid, query->caller->tid, &caller, nullptr))
        return;
    double call_seconds = get_last_run_seconds(query->probes, pid, &caller);
    BusClient client = {};
    for (guint i = 0; i < query->receivers->len; i++) {
        const Receiver *receiver = &g_array_index(query->receivers, Receiver, i);
        client.pid = receiver->holder.pid;
        client.has_unread_call = client.has_unread_call || has_unread_call(receiver);
        if (i + 1 < query->receivers->len && receiver[1].holder.pid == client.pid)
            continue;
        if (call_seconds > 0)
            read_activity(query->probes, call_seconds, &client);
        /* The bus runs for every call. */
        client.ran_at_call = client.ran_at_call && !receiver->is_of_bus;
        if (client.has_unread_call || client.ran_at_call || client.is_active)
            g_byte_array_append(reply, (const uint8_t *)&client, sizeof(client));
        client = (BusClient){};
    }
}

static const Holder *find_holder(const CaptureSession *session, const UnixSocket *socket)
{
    const GArray *holders = socket ? holders_of_socket(session->holders, socket->inode) : nullptr;
    return holders ? &g_array_index(holders, Holder, 0) : nullptr;
}

static const UnixSocket *find_far_end(const CaptureSession *session, pid_t tid,
                                      const UnixSocket *socket)
{
    return socket ? holders_unix_socket(session->holders, tid, socket->peer) : nullptr;
}

static void add_receiver(const CaptureSession *session, const Process *caller,
                         const UnixSocket *socket, pid_t bus_pid, GArray *receivers)
{
    const Holder *holder = find_holder(session, socket);
    if (holder && holder->pid != caller->pid && session_may_inspect(session, holder->pid))
        g_array_append_val(receivers,
                           ((Receiver){*holder, socket->unread, holder->pid == bus_pid}));
}

static void add_receivers(const CaptureSession *session, const Process *caller, uint64_t inode,
                          GArray *receivers)
{
    const UnixSocket *bus_end = find_far_end(
        session, caller->tid, holders_unix_socket(session->holders, caller->tid, inode));
    const Holder *bus = find_holder(session, bus_end);
    if (!bus)
        return;
    /* The bus may be what is stuck, and on a direct connection it is the service. */
    add_receiver(session, caller, bus_end, bus->pid, receivers);
    /* No other server's clients are any concern of this caller's. */
    ProcStat stat;
    if (!proc_read_stat(bus->pid, &stat) ||
        !g_strv_contains(NAMES("dbus-daemon", "dbus-broker"), stat.comm))
        return;
    g_autoptr(GPtrArray) accepted =
        socket_tables_list_accepted(holders_get_socket_tables(session->holders), bus->pid, bus_end);
    FOR_EACH(UnixSocket, socket, accepted) {
        const Holder *holder = find_holder(session, socket);
        if (holder && holder->pid == bus->pid)
            add_receiver(session, caller, find_far_end(session, bus->pid, socket), bus->pid,
                         receivers);
    }
}

static int compare_pids(const void *a, const void *b)
{
    return ((const Receiver *)a)->holder.pid - ((const Receiver *)b)->holder.pid;
}

static int rank_client(const BusClient *client)
{
    return client->has_unread_call << 2 | client->ran_at_call << 1 | client->has_left_loop;
}

static int compare_ranks(const void *a, const void *b)
{
    return rank_client(b) - rank_client(a);
}

GArray *bus_clients_read(CaptureSession *session, const Thread *caller, const GArray *inodes)
{
    g_autoptr(GArray) receivers = g_array_new(FALSE, FALSE, sizeof(Receiver));
    FOR_EACH_VALUE(uint64_t, inode, inodes)
        add_receivers(session, caller->process, *inode, receivers);
    if (receivers->len == 0)
        return nullptr;
    g_array_sort(receivers, compare_pids);
    const Query query = {session->probes, caller, receivers};
    g_autoptr(GByteArray) reply = isolation_call_once(serve_client_query, &query, sizeof(query));
    if (!reply) {
        snapshot_add_gap(&session->snapshot, "the service of a D-Bus call",
                         "the bus's clients could not be read in time");
        return nullptr;
    }
    GArray *clients = g_array_new(FALSE, FALSE, sizeof(BusClient));
    g_array_append_vals(clients, reply->data, reply->len / sizeof(BusClient));
    g_array_sort(clients, compare_ranks);
    return clients;
}
