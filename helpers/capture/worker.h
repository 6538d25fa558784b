/* The whole of a worker's job. lib/ipc/worker.h has its protocol. */
#pragma once

/* Returns the exit status. */
int capture_serve(void);
