/* A client and its server, a child, on a loopback TCP connection. The argument is the server's
 * address; "dual-stack" is an IPv4 client of an IPv6 socket. */
#include "test_program.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static constexpr int FOR_EVER_MS = 500000;
/* Longer than the kernel's tick, by which it times transfers. */
static constexpr int PAUSE_MS = 50;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static int listener;
static char port[NI_MAXSERV] = "0";

static int open_socket(bool is_listener)
{
    const char *host = scenario_argument();
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo *info = nullptr;

    if (strcmp(host, "dual-stack") == 0)
        host = is_listener ? "::ffff:127.0.0.1" : "127.0.0.1";
    REQUIRE(getaddrinfo(host, port, &hints, &info) == 0);
    int fd = socket(info->ai_family, SOCK_STREAM, 0);
    if (is_listener)
        REQUIRE(bind(fd, info->ai_addr, info->ai_addrlen) == 0 && listen(fd, 4) == 0 &&
                getsockname(fd, info->ai_addr, &info->ai_addrlen) == 0 &&
                getnameinfo(info->ai_addr, info->ai_addrlen, nullptr, 0, port, sizeof port,
                            NI_NUMERICSERV) == 0);
    else
        REQUIRE(connect(fd, info->ai_addr, info->ai_addrlen) == 0);
    freeaddrinfo(info);
    return fd;
}

static void send_byte(int fd)
{
    REQUIRE(write(fd, "x", 1) == 1);
}

OWN_FRAME static void receive_byte(int fd)
{
    char byte = 0;

    REQUIRE(read(fd, &byte, 1) == 1);
}

/* Returns the client's end. Only the server keeps the listener. */
static int start_server(void (*serve)(void))
{
    listener = open_socket(true);
    if (fork_child() == 0) {
        serve();
        give_up("the server returned");
    }
    close(listener);
    return open_socket(false);
}

static void call_server(int fd)
{
    send_byte(fd);
    announce_reached();
    receive_byte(fd);
}

static int accept_request(void)
{
    int fd = accept(listener, nullptr, nullptr);

    receive_byte(fd);
    return fd;
}

static void stop_self(void)
{
    announce_culprit();
    raise(SIGSTOP);
}

static void *accept_others(void *)
{
    for (;;)
        close(accept(listener, nullptr, nullptr));
    return nullptr;
}

OWN_FRAME static void relock_in_handler(void)
{
    accept_request();
    start_thread("acceptor", accept_others, nullptr);
    announce_culprit();
    pthread_mutex_lock(&table_lock);
    pthread_mutex_lock(&table_lock);
}

static void stop_in_handler(void)
{
    accept_request();
    stop_self();
}

static void sleep_in_handler(void)
{
    accept_request();
    sleep_milliseconds(FOR_EVER_MS);
}

static void tick_in_loop(void)
{
    accept_request();
    for (;;)
        poll(&(struct pollfd){listener, POLLIN, 0}, 1, 100);
}

static void await_second_request(void)
{
    receive_byte(accept_request());
}

static void reply_then_stop(void)
{
    int fd = accept_request();

    sleep_milliseconds(PAUSE_MS);
    send_byte(fd);
    stop_self();
}

OWN_FRAME static void write_without_reading(int fd)
{
    static const char block[1 << 16];

    announce_stuck();
    while (write(fd, block, sizeof block) > 0)
        ;
}

static void accept_and_write(void)
{
    write_without_reading(accept(listener, nullptr, nullptr));
}

static void own_listener(void)
{
    listener = open_socket(true);
    int fd = open_socket(false);
    announce_stuck();
    receive_byte(fd);
}

static void server_never_accepts(void)
{
    int fd = start_server(stop_self);

    announce_reached();
    receive_byte(fd);
}

static void server_stops(void)
{
    call_server(start_server(stop_in_handler));
}

static void server_relocks(void)
{
    call_server(start_server(relock_in_handler));
}

static void both_write(void)
{
    write_without_reading(start_server(accept_and_write));
}

static void server_sleeps(void)
{
    call_server(start_server(sleep_in_handler));
}

static void long_poll(void)
{
    call_server(start_server(tick_in_loop));
}

static void both_idle(void)
{
    call_server(start_server(await_second_request));
}

static void subscriber_of_stopped_server(void)
{
    int fd = start_server(reply_then_stop);

    send_byte(fd);
    receive_byte(fd);
    announce_reached();
    receive_byte(fd);
}

static void receive_timeout(void)
{
    const struct timeval timeout = {.tv_sec = FOR_EVER_MS / 1000};
    int fd = start_server(stop_in_handler);

    REQUIRE(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    call_server(fd);
}

const struct scenario scenarios[] = {
    {"own-listener", own_listener},
    {"server-never-accepts", server_never_accepts},
    {"server-stops", server_stops},
    {"server-relocks", server_relocks},
    {"both-write", both_write},
    {"server-sleeps", server_sleeps},
    {"long-poll", long_poll},
    {"both-idle", both_idle},
    {"subscriber-of-stopped-server", subscriber_of_stopped_server},
    {"receive-timeout", receive_timeout},
    {},
};
