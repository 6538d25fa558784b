/* Finds a D-Bus call that holds up a process's main thread, without connecting to the bus. */
#pragma once

#include "capture/session.h"

/* Fills in the process's `bus_call`. Its waits must have been read. */
void bus_call_read(CaptureSession *session, const Target *target);
