/* Searches a bus's other clients for signs that one has been given a call. */
#pragma once

#include "capture/session.h"

/* `inodes` is an array of uint64_t: the caller's sockets that may lead to a bus. Returns an array
 * of BusClient with the strongest signs first, or NULL. */
GArray *bus_clients_read(CaptureSession *session, const Thread *caller, const GArray *inodes);
