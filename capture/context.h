/* What a bundle holds beyond what the verdict needs: relatives, waiters and kernel stacks. */
#pragma once

#include "capture/session.h"

void context_gather(CaptureSession *session);
