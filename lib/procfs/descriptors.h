/* A process's open files, learnt without opening or touching any of them. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* An array of Descriptor, by number. Empty, never NULL, when they cannot be read. */
GArray *descriptors_read(pid_t tid);

/* `share` of this process's RLIMIT_NOFILE. The kernel allocates the lowest free number, so a
 * descriptor at or above the result means that this share is in use. */
int descriptors_get_limit(double share);
/* Whether this process can open an optional descriptor and still have enough for required ones. */
bool descriptors_are_available(void);

typedef struct {
    int fd;
    uint32_t events;
} EpollEntry;

/* What an epoll descriptor watches, as an array of EpollEntry. */
GArray *epoll_entries_read(pid_t tid, int epoll_fd);
