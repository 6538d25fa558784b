/* Adds what happened before the capture: how long each thread has slept, and who used to wake it.
 */
#pragma once

#include "capture/session.h"

/* For after the last reading of the process's threads. */
void wake_history_read(CaptureSession *session, Process *process);
