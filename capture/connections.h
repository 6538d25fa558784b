/* A display server's clients, learnt without connecting to it, which could reset it. */
#pragma once

#include "capture/holders.h"
#include "lib/model/snapshot.h"

/* An array of Connection. Pids are looked up only with `identify`, or when there is a grab. */
void connections_read(Holders *holders, Process *server, bool identify);
