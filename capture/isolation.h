/* Runs functions in a forked child that keeps the worker's privileges. The sandbox is a fork of the
 * worker and inherits its heap, freed parts included, so the worker itself must not read what the
 * requester may not see. Only a function's reply enters the worker. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef void IsolatedFunction(const void *arguments, GByteArray *reply);

/* The child is forked at the first call, and keeps its state between calls. */
typedef struct {
    pid_t pid; /* 0 until it is forked. */
    int socket;
    GError *failure; /* After one, every call fails. */
} IsolatedProcess;

/* Whether this is the worker, and has privileges that its requester lacks. */
bool isolation_is_enabled(void);
void isolation_set_enabled(bool is_enabled);

void isolation_send(IsolatedProcess *process, IsolatedFunction *function, const void *arguments,
                    size_t size);
/* NULL on failure. `extra_seconds` is added to the usual timeout. */
GByteArray *isolation_receive(IsolatedProcess *process, double extra_seconds);
/* Sends and receives; or if isolation is not enabled, calls `function` directly. */
GByteArray *isolation_call(IsolatedProcess *process, IsolatedFunction *function,
                           const void *arguments, size_t size);
/* The same in a new child, to which `arguments` may therefore point into our memory. */
GByteArray *isolation_call_once(IsolatedFunction *function, const void *arguments, size_t size);
void isolation_stop(IsolatedProcess *process);
/* For a fork of the worker: leaves it no way to call any isolated process. */
void isolation_close_sockets(void);
