#include "lib/ipc/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "lib/abi/fd-passing.h"
#include "lib/base/child.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

static constexpr int MAX_MESSAGE_SIZE = 1 << 17;

bool channel_send_with_fd(int channel, json_t *message, int fd)
{
    g_autoptr(json_t) owned = message;
    g_autoptr(GString) text = json_format(owned, false);
    return send_with_fd(channel, text->str, text->len, fd) > 0;
}

bool channel_send(int channel, json_t *message)
{
    return channel_send_with_fd(channel, message, -1);
}

bool channel_wait_for_room(int channel, double timeout_seconds)
{
    struct pollfd ready = {.fd = channel, .events = POLLOUT};
    return TEMP_FAILURE_RETRY(poll(&ready, 1, (int)(timeout_seconds * 1000))) > 0;
}

json_t *channel_receive_with_fd(int channel, double timeout_seconds, int *fd)
{
    *fd = -1;
    if (!fd_wait_readable(channel, monotonic_seconds() + timeout_seconds))
        return nullptr;
    ssize_t size = recv(channel, nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
    if (size <= 0)
        return nullptr;
    g_autofree char *text = g_malloc(MIN(size, MAX_MESSAGE_SIZE));
    size = receive_with_fd(channel, text, MIN(size, MAX_MESSAGE_SIZE), fd);
    return size > 0 ? json_loadb(text, (size_t)size, 0, nullptr) : nullptr;
}

json_t *channel_receive(int channel, double timeout_seconds)
{
    auto_fd int fd = -1;
    return channel_receive_with_fd(channel, timeout_seconds, &fd);
}
