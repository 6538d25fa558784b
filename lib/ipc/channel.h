/* JSON messages on a SOCK_SEQPACKET socket, each with at most one descriptor. */
#pragma once

#include <sys/types.h>

#include "lib/base/json.h"

/* Takes `message`. */
bool channel_send(int channel, json_t *message);
bool channel_send_with_fd(int channel, json_t *message, int fd);
/* Whether most of the channel's buffer is free, or becomes so in time. */
bool channel_wait_for_room(int channel, double timeout_seconds);
/* NULL if the other end has gone, or sent nothing in time. */
json_t *channel_receive(int channel, double timeout_seconds);
/* Sets `fd` to -1 if none came. */
json_t *channel_receive_with_fd(int channel, double timeout_seconds, int *fd);
