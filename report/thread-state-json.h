/* A thread's reading, as reports and `status` give it. */
#pragma once

#include <glib.h>

#include "lib/base/json.h"
#include "lib/model/thread-state.h"

/* Its id, name, state, CPU time and system call. */
json_t *thread_json(const ThreadState *thread);
/* The ioctl that it is in, and for how long if the probes saw it start; else NULL. */
json_t *thread_ioctl_json(const ThreadState *thread, double now);
