/* Recognises a Wayland compositor by the socket that it serves. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* The epoll descriptor that watches a listening Wayland socket; else -1. A wrapper or a service
 * manager that only keeps the socket for a compositor has none. `has_server_library` is whether it
 * maps libwayland-server. Can block behind a hung process. */
int wayland_server_find_epoll(pid_t tid, const GArray *descriptors, bool has_server_library);
