/* Watches a capture's processes over time: repeated readings, samples and memory copies. */
#pragma once

#include "capture/session.h"

/* Takes in a thread's latest reading. */
void window_note_reading(CaptureSession *session, Target *target, Thread *thread);
/* Ends early if nothing moves, unless the request asks for a longer capture. */
void window_watch(CaptureSession *session);
