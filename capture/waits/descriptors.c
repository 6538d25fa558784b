#include "capture/waits/descriptors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <termios.h>

#include "capture/driver/fences.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/pids.h"
#include "lib/gpu/ioctls.h"
#include "lib/procfs/access.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/proc.h"

enum {
    /* A wait on more is an event loop, which is taken to have a way to wake. */
    MAX_FOLLOWED = 4,
    /* A pool waits on a pipe from each of its workers. */
    MAX_FOLLOWED_PIPES = 64,
    /* A call that awaits a reply polls its connection, and perhaps a descriptor that cancels it. */
    MAX_AWAITED_WITH_TCP = 2,
    MAX_POLLED = 1024,
};

typedef struct {
    Holders *holders;
    const Process *process;
    Wait *wait;
    bool follows_tcp;
} Search;

static uint64_t info_number(pid_t tid, int fd, const char *key, int base)
{
    g_autofree char *info = read_file("/proc/%d/fdinfo/%d", tid, fd);
    return proc_field_number(info, key, base);
}

static bool is_descendant_wait(const Search *search)
{
    FOR_EACH_VALUE(pid_t, peer, search->wait->peers)
        if (proc_is_descendant(*peer, search->process->pid))
            return true;
    return false;
}

static void add_holders(const Search *search, const char *target, FdinfoFilter filter)
{
    g_autoptr(GArray) holders = holders_find(search->holders, target, filter);
    FOR_EACH_VALUE(Holder, holder, holders)
        if (holder->pid != search->process->pid)
            pids_add(&search->wait->peers, holder->pid);
    /* The wait would have ended if nobody held the other end, so someone hidden from us does. */
    search->wait->is_open_ended = search->wait->is_open_ended || !holders;
}

static void add_far_end(const Search *search, uint64_t inode, bool is_demanding)
{
    search->wait->descriptors.socket = inode;
    search->wait->is_demanding = search->wait->is_demanding || is_demanding;
    g_autofree char *target = g_strdup_printf("socket:[%" PRIu64 "]", inode);
    add_holders(search, target, (FdinfoFilter){});
}

static bool is_tcp_socket(pid_t tid, int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", tid, fd);
    char protocol[32] = "";
    (void)getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
    return g_str_has_prefix(protocol, "TCP");
}

static bool is_listening(const Process *process, int fd)
{
    auto_fd int socket = access_descriptor(process->pid, fd);
    int accepts = 0;
    return socket >= 0 &&
           getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &(socklen_t){sizeof(accepts)}) ==
               0 &&
           accepts;
}

/* Connections stay open for days with nothing to do, so only one with something outstanding is
 * followed. A server that has replied has also sent last, so that counts only for a client. */
static void follow_tcp_socket(const Search *search, int fd, uint64_t inode, bool writes)
{
    DescriptorWait *descriptors = &search->wait->descriptors;
    if (search->wait->kind == WAIT_POLL && !descriptors->is_event_loop &&
        is_listening(search->process, fd))
        descriptors->is_accepting = true;
    descriptors->is_on_connections = descriptors->is_on_connections && !descriptors->is_accepting;
    TcpConnection connection;
    if (!search->follows_tcp || descriptors->is_accepting ||
        !socket_tables_find_tcp(holders_get_socket_tables(search->holders), search->process->tid,
                                inode, &connection)) {
        search->wait->is_open_ended = true;
        return;
    }
    LastTransfer transfer = connection.is_client ? connection.last_transfer : TRANSFER_NOT_SENT;
    bool is_unserved = connection.is_pending || connection.peer_unread > 0;
    bool is_demanding = writes || is_unserved || transfer == TRANSFER_SENT;
    /* A request that has been read may be a long poll, in which a client rests. */
    if (is_unserved && !writes)
        search->wait->runtime_purpose = PURPOSE_RESULT;
    if (is_demanding || transfer == TRANSFER_SAME_TICK)
        add_far_end(search, connection.peer, is_demanding);
    else
        search->wait->is_open_ended = true;
}

static void follow_unix_socket(const Search *search, uint64_t inode)
{
    pid_t tid = search->process->tid;
    Wait *wait = search->wait;
    const UnixSocket *socket = holders_unix_socket(search->holders, tid, inode);
    wait->descriptors.is_event_loop =
        wait->descriptors.is_event_loop || (socket && socket->is_listening);
    wait->descriptors.is_on_connections =
        wait->descriptors.is_on_connections && !(socket && socket->is_listening);
    if (!socket || !socket->peer) {
        wait->is_open_ended = true;
        return;
    }
    const UnixSocket *far_end = holders_unix_socket(search->holders, tid, socket->peer);
    add_far_end(search, socket->peer, socket->is_pending || (far_end && far_end->unread > 0));
}

static void follow_terminal(const Search *search, const Descriptor *file)
{
    search->wait->descriptors.type = AWAITED_TERMINAL;
    if (g_str_has_suffix(file->target, "ptmx")) {
        g_autofree char *other = g_strdup_printf(
            "/dev/pts/%u", (unsigned)info_number(search->process->tid, file->fd, "tty-index", 10));
        add_holders(search, other, (FdinfoFilter){});
        return;
    }
    uint64_t index = strtoull(file->target + strlen("/dev/pts/"), nullptr, 10);
    add_holders(search, "/dev/ptmx", (FdinfoFilter){"tty-index", 10, UINT64_MAX, index, false});
}

static void set_awaited_file(Wait *wait, const Descriptor *file)
{
    wait->descriptors.type = file ? AWAITED_FILE : AWAITED_UNKNOWN;
    wait->descriptors.path = file ? file->target : nullptr;
}

static void follow(const Search *search, int fd, bool writes)
{
    const Process *process = search->process;
    Wait *wait = search->wait;
    const Descriptor *file = descriptors_find(process->descriptors, fd);
    uint64_t socket = descriptor_inode(file, "socket");
    wait->descriptors.is_on_connections = wait->descriptors.is_on_connections && socket;
    wait->descriptors.is_on_streams =
        wait->descriptors.is_on_streams && (socket || descriptor_inode(file, "pipe"));
    wait->is_demanding = wait->is_demanding || writes;
    if (socket) {
        wait->descriptors.type = AWAITED_SOCKET;
        if (is_tcp_socket(process->tid, fd))
            follow_tcp_socket(search, fd, socket, writes);
        else
            follow_unix_socket(search, socket);
    } else if (descriptor_inode(file, "pipe")) {
        wait->descriptors.type = AWAITED_PIPE;
        add_holders(search, file->target,
                    (FdinfoFilter){"flags", 8, O_ACCMODE, writes ? O_WRONLY : O_RDONLY, true});
    } else if (descriptor_is_anonymous(file, "[eventfd]") && process->traits->devices->len == 0) {
        wait->descriptors.type = AWAITED_EVENTFD;
        add_holders(search, file->target,
                    (FdinfoFilter){"eventfd-id", 10, UINT64_MAX,
                                   info_number(process->tid, fd, "eventfd-id", 10), false});
    } else if (descriptor_is_anonymous(file, "[pidfd]")) {
        wait->descriptors.type = AWAITED_PIDFD;
        pids_add(&wait->peers, (pid_t)info_number(process->tid, fd, "Pid", 10));
    } else if (file && (g_str_has_prefix(file->target, "/dev/pts/") ||
                        g_str_equal(file->target, "/dev/ptmx"))) {
        follow_terminal(search, file);
    } else {
        set_awaited_file(wait, file);
        wait->is_open_ended = true;
    }
}

static void list_selected(const Target *target, const SystemCall *call, GArray *awaited)
{
    int count = CLAMP((int)call->arguments[0], 0, MAX_POLLED);
    for (int set = 1; set <= 2; set++) {
        uint8_t bits[MAX_POLLED / 8] = {};
        (void)memory_read(&target->memory, call->arguments[set], bits, ((size_t)count + 7) / 8);
        for (int fd = 0; fd < count; fd++)
            if (bits[fd / 8] & (1 << fd % 8))
                g_array_append_val(awaited, ((EpollEntry){fd, set == 1 ? POLLIN : POLLOUT}));
    }
}

static GArray *list_awaited(const Target *target, const SystemCall *call, Wait *wait)
{
    int fd = (int)call->arguments[0];
    if (call->kind == CALL_EVENT_LOOP)
        return epoll_entries_read(target->process->tid, fd);
    GArray *awaited = g_array_new(FALSE, FALSE, sizeof(EpollEntry));
    if (call->kind == CALL_SELECT) {
        list_selected(target, call, awaited);
    } else if (call->kind == CALL_POLL) {
        struct pollfd entries[MAX_POLLED];
        size_t count = MIN((uint32_t)call->arguments[1], MAX_POLLED);
        if (!memory_read(&target->memory, call->arguments[0], entries, count * sizeof(*entries)))
            wait->is_open_ended = true;
        for (size_t i = 0; !wait->is_open_ended && i < count; i++)
            if (entries[i].fd >= 0)
                g_array_append_val(awaited,
                                   ((EpollEntry){entries[i].fd, (uint16_t)entries[i].events}));
    } else {
        g_array_append_val(awaited,
                           ((EpollEntry){fd, call->kind == CALL_WRITE ? POLLOUT : POLLIN}));
    }
    return awaited;
}

GArray *descriptor_wait_list(const Target *target, const ThreadState *state)
{
    SystemCall call = state->call;
    /* Of the waits on descriptors, only poll goes on in restart_syscall. */
    call.kind = call.kind == CALL_RESTART ? CALL_POLL : call.kind;
    return list_awaited(target, &call, &(Wait){});
}

/* Only the socket itself knows it. */
static double socket_timeout(const Process *process, int fd, bool writes)
{
    auto_fd int socket = access_descriptor(process->pid, fd);
    struct timeval timeout = {};
    socklen_t size = sizeof(timeout);
    if (socket >= 0)
        (void)getsockopt(socket, SOL_SOCKET, writes ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, &size);
    return timeout.tv_sec || timeout.tv_usec
               ? (double)timeout.tv_sec + (double)timeout.tv_usec / 1e6
               : INFINITY;
}

/* A raw terminal can give up after a time. Asking for its settings changes nothing. */
static double get_terminal_timeout(const Process *process, int fd)
{
    const Descriptor *file = descriptors_find(process->descriptors, fd);
    bool is_terminal = file && g_str_has_prefix(file->target, "/dev/pts/");
    auto_fd int terminal = is_terminal ? access_descriptor(process->pid, fd) : -1;
    struct termios settings;
    bool has_timeout = terminal >= 0 && tcgetattr(terminal, &settings) == 0 &&
                       !(settings.c_lflag & ICANON) && settings.c_cc[VMIN] == 0;
    return has_timeout ? settings.c_cc[VTIME] / 10.0 : INFINITY;
}

/* With a handler for SIGCHLD, a child's exit ends the wait too, as in make's for a job slot. */
static void add_awaited_children(const Process *process, Wait *wait)
{
    if (!wait->peers || wait->kind == WAIT_WRITE || wait->is_open_ended ||
        wait->descriptors.socket || !(process->awaited_signals & 1 << (SIGCHLD - 1)))
        return;
    g_autoptr(GArray) children = proc_children(process->pid);
    FOR_EACH_VALUE(pid_t, child, children)
        if (proc_live_thread(*child))
            pids_add(&wait->peers, *child);
}

static bool are_all_fences(const Process *process, const GArray *awaited)
{
    FOR_EACH_VALUE(EpollEntry, entry, awaited)
        if (!descriptor_has_fences(descriptors_find(process->descriptors, entry->fd)))
            return false;
    return awaited->len > 0;
}

static bool is_worth_following(const Process *process, const GArray *awaited)
{
    bool are_all_pipes = awaited->len <= MAX_FOLLOWED_PIPES;
    FOR_EACH_VALUE(EpollEntry, entry, awaited)
        are_all_pipes = are_all_pipes &&
                        descriptor_inode(descriptors_find(process->descriptors, entry->fd), "pipe");
    return awaited->len <= MAX_FOLLOWED || are_all_pipes;
}

static bool awaits_only_data(const Process *process, const GArray *awaited)
{
    FOR_EACH_VALUE(EpollEntry, entry, awaited) {
        const Descriptor *file = descriptors_find(process->descriptors, entry->fd);
        if (descriptor_is_anonymous(file, "[eventfd]") ||
            descriptor_is_anonymous(file, "[eventpoll]"))
            return false;
    }
    return awaited->len > 0;
}

/* Of the youngest of its children that have exited and are not yet reaped; 0 for none. */
static uint64_t get_dead_child_start_ticks(pid_t pid)
{
    g_autoptr(GArray) children = proc_children(pid);
    uint64_t start_ticks = 0;
    FOR_EACH_VALUE(pid_t, child, children) {
        ProcStat stat;
        if (proc_read_stat(*child, &stat) && !proc_live_thread(*child))
            start_ticks = MAX(start_ticks, stat.start_ticks);
    }
    return start_ticks;
}

/* A parent reads its child's output to the end before it reaps the child. That end never comes if
 * the child has passed the pipe on to a daemon. */
static bool is_pipe_held_by_orphans(const Process *process, const GArray *awaited, const Wait *wait)
{
    if (!wait->peers || awaited->len > 2)
        return false;
    FOR_EACH_VALUE(EpollEntry, entry, awaited)
        if (entry->fd == STDIN_FILENO ||
            !descriptor_inode(descriptors_find(process->descriptors, entry->fd), "pipe"))
            return false;
    uint64_t child_ticks = get_dead_child_start_ticks(process->pid);
    FOR_EACH_VALUE(pid_t, peer, wait->peers) {
        ProcStat stat;
        if (!child_ticks || !proc_read_stat(*peer, &stat) || stat.start_ticks < child_ticks ||
            proc_is_descendant(*peer, process->pid))
            return false;
    }
    return true;
}

static bool awaits_wayland_clients(const ClientTraits *traits, const SystemCall *call,
                                   const GArray *awaited)
{
    bool is_awaited =
        call->kind == CALL_EVENT_LOOP && (int)call->arguments[0] == traits->wayland_epoll_fd;
    FOR_EACH_VALUE(EpollEntry, entry, awaited)
        is_awaited = is_awaited || entry->fd == traits->wayland_epoll_fd;
    return is_awaited && traits->display == DISPLAY_WAYLAND;
}

void descriptor_wait_read(Holders *holders, const Target *target, const ThreadState *state,
                          Wait *wait)
{
    const SystemCall *call = &state->call;
    g_autoptr(GArray) awaited = list_awaited(target, call, wait);
    if (are_all_fences(target->process, awaited)) {
        wait->kind = WAIT_DEVICE;
        fences_read_wait(target->process,
                         descriptors_find(target->process->descriptors,
                                          g_array_index(awaited, EpollEntry, 0).fd),
                         &wait->device);
        return;
    }
    wait->kind = call->kind == CALL_READ    ? WAIT_READ
                 : call->kind == CALL_WRITE ? WAIT_WRITE
                                            : WAIT_POLL;
    wait->descriptors.is_event_loop = thread_is_in_event_loop(state);
    wait->descriptors.is_on_wayland_clients =
        awaits_wayland_clients(target->process->traits, call, awaited);
    wait->descriptors.is_accepting =
        g_str_has_prefix(syscall_name(state->registers.abi, call->number) ?: "", "accept");
    const Search search = {holders, target->process, wait,
                           .follows_tcp = awaited->len <= MAX_AWAITED_WITH_TCP &&
                                          call->kind != CALL_EVENT_LOOP &&
                                          !wait->descriptors.is_accepting};
    bool is_followed = is_worth_following(target->process, awaited);
    wait->descriptors.is_on_streams = wait->descriptors.is_on_connections =
        awaited->len > 0 && is_followed;
    wait->is_open_ended = wait->is_open_ended || !is_followed;
    if (awaited->len == 0 && call->kind != CALL_EVENT_LOOP && !wait->is_open_ended)
        wait->kind = WAIT_SLEEP;
    FOR_EACH_VALUE(EpollEntry, entry, awaited) {
        if (descriptor_is_anonymous(descriptors_find(target->process->descriptors, entry->fd),
                                    "[eventpoll]"))
            wait->descriptors.is_event_loop = true;
        if (is_followed)
            follow(&search, entry->fd, entry->events & POLLOUT);
    }
    if (awaited->len != 1)
        wait->descriptors.type = awaited->len ? AWAITED_SEVERAL : AWAITED_EMPTY_SET;
    wait->descriptors.is_exclusive = awaited->len == 1;
    wait->descriptors.is_for_data =
        is_followed && call->kind != CALL_EVENT_LOOP && awaits_only_data(target->process, awaited);
    if (state->tid == target->process->pid && wait->kind != WAIT_WRITE &&
        is_pipe_held_by_orphans(target->process, awaited, wait))
        wait->runtime_purpose = PURPOSE_REMAINDER;
    /* A parent that reads from its child awaits a result; a child that reads awaits orders. */
    if (wait->kind == WAIT_READ || awaited->len <= 2)
        wait->is_demanding =
            wait->is_demanding || (!wait->descriptors.is_event_loop && is_descendant_wait(&search));
    add_awaited_children(target->process, wait);
    if (wait->kind == WAIT_READ && !wait->descriptors.socket)
        wait->timeout = get_terminal_timeout(target->process, (int)call->arguments[0]);
    if (wait->descriptors.socket && wait->kind != WAIT_POLL)
        wait->timeout =
            socket_timeout(target->process, (int)call->arguments[0], wait->kind == WAIT_WRITE);
}

/* A line of /proc/locks: "3: -> FLOCK  ADVISORY  WRITE 1234 08:01:5678 0 EOF". */
typedef struct {
    bool is_waiter;
    bool is_per_process;
    pid_t pid;
    uint64_t inode;
} LockLine;

static bool next_lock(char **text, LockLine *lock)
{
    char *line = strsep(text, "\n");
    char *mode = line ? strstr(line, " WRITE ") ?: strstr(line, " READ ") : nullptr;
    *lock = (LockLine){};
    if (!mode)
        return line != nullptr;
    lock->is_waiter = strstr(line, "->") != nullptr;
    lock->is_per_process = strstr(line, "POSIX") != nullptr;
    lock->pid = (pid_t)strtol(mode + strlen(" READ "), &mode, 10);
    const char *inode = strrchr(mode, ':');
    lock->inode = inode ? strtoull(inode + 1, nullptr, 10) : 0;
    return true;
}

static bool holds_file_lock(const Process *process)
{
    FOR_EACH_VALUE(Descriptor, file, process->descriptors) {
        g_autofree char *info = *file->target == '/' && !file->device
                                    ? read_file("/proc/%d/fdinfo/%d", process->tid, file->fd)
                                    : nullptr;
        if (proc_field(info, "lock"))
            return true;
    }
    return false;
}

GArray *file_lock_waiters(const Process *process)
{
    /* Reading it waits for every CPU, for 10 ms or so. */
    g_autofree char *locks = holds_file_lock(process) ? read_file("/proc/locks") : nullptr;
    char *rest = locks;
    GArray *pids = nullptr;
    for (LockLine lock; next_lock(&rest, &lock);)
        if (lock.is_waiter && lock.pid > 0)
            pids_add(&pids, lock.pid);
    return pids;
}

void file_lock_wait_read(Holders *holders, const Process *process, const ThreadState *state,
                         Wait *wait)
{
    const Descriptor *file = descriptors_find(process->descriptors, (int)state->call.arguments[0]);
    wait->kind = WAIT_FILE_LOCK;
    set_awaited_file(wait, file);
    wait->is_demanding = true;
    uint64_t inode = info_number(process->tid, (int)state->call.arguments[0], "ino", 10);

    /* Each waiter is listed under the lock that is in its way. */
    g_autofree char *locks = read_file("/proc/locks");
    char *rest = locks;
    LockLine blocker = {};
    for (LockLine lock; next_lock(&rest, &lock);) {
        blocker = lock.is_waiter ? blocker : lock;
        if (lock.is_waiter && lock.pid == process->pid && lock.inode == inode &&
            blocker.is_per_process) {
            pids_add(&wait->peers, blocker.pid);
            return;
        }
    }

    /* The other kinds belong to an open file, which may have outlived the process that locked it.
     */
    wait->is_open_ended = !file;
    if (file)
        add_holders(&(Search){holders, process, .wait = wait}, file->target,
                    (FdinfoFilter){.key = "lock"});
}
