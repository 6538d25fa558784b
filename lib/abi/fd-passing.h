/* Messages that carry a descriptor. The agent uses this too, so it needs only libc. */
#pragma once

#include <string.h>
#include <sys/socket.h>

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} PassedFd;

/* `fd` may be -1. Never waits. */
static inline ssize_t send_with_fd(int socket, const void *bytes, size_t size, int fd)
{
    PassedFd control = {};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(fd)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    struct iovec body = {(void *)bytes, size};
    const struct msghdr message = {.msg_iov = &body,
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = fd < 0 ? 0 : sizeof(control)};
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Sets `fd` to -1 if none came. */
static inline ssize_t receive_with_fd(int socket, void *bytes, size_t size, int *fd)
{
    PassedFd control = {};
    struct iovec body = {bytes, size};
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(*fd))};
    ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    *fd = -1;
    if (got >= 0 && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(*fd)))
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    return got;
}
