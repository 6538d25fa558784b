/* What a thread did between its first and last readings, by the kernel's counters. */
#pragma once

#include "lib/model/snapshot.h"

/* A wait with less time left than this may be one turn of a polling loop. */
static constexpr double SHORT_TIMEOUT_SECONDS = 1.05;

/* A display server may take this long over one request and still be only busy. */
static constexpr double LONG_REQUEST_SECONDS = 1.0;

/* Asleep, or woken from the wait that it was seen in and still waiting for a CPU. */
bool activity_is_in_wait(const Thread *thread);
/* Ran, or was ready to, for much of the time. */
bool activity_is_busy(const Thread *thread);
double activity_cpu_share(const Thread *thread);
/* Made a system call that got something done. */
bool activity_has_effects(const Thread *thread);
/* Asked for input again and again, and there was none. */
bool activity_is_listening(const Thread *thread);
uint32_t activity_calls(const Thread *thread, enum call_kind kind);
uint32_t activity_ioctls(const Thread *thread);
bool activity_is_serving(const Thread *thread);
/* Whether it is a display server that is stopped or out of its event loop. */
bool activity_is_server_unavailable(const Process *process);
/* Whether a display server that did not serve would hold it up. The reports on a client and on its
 * server both go by this. `has_unread_requests` is of its process's connection. */
bool activity_awaits_server(const Thread *thread, pid_t server, bool has_unread_requests);
/* The one path that it looked up, however often; else NULL. */
const char *activity_path(const Thread *thread);
/* The same, if it otherwise only slept. */
const char *activity_polled_path(const Thread *thread);

/* The thread's entry in the agent state, if it is in a call that waits for work; else NULL. */
const AgentThread *activity_get_blocking_call(const Thread *thread);
/* Whether that call is a run of polls, between which the thread is free to do anything. */
bool activity_is_polling_gpu(const Thread *thread);
