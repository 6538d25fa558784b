/* A synchronous D-Bus call, and the signs of which process is to answer it. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#include "lib/model/frames.h"

/* Another process on the caller's bus, with at least one of these signs. */
typedef struct {
    pid_t pid;
    bool has_unread_call; /* A method call that expects a reply is queued on its socket. */
    bool ran_at_call;     /* One of its threads last ran just as the caller blocked. */
    bool is_active;       /* One of its threads has run since, and is in no event loop. */
    bool has_left_loop;   /* That is its main thread. */
} BusClient;

/* Capture has no function names, so it is a call only if stack_is_in_bus_call agrees. */
typedef struct {
    pid_t tid;       /* Of the caller; 0 if there is none. */
    double timeout;  /* As in a Wait. */
    GArray *clients; /* BusClient; may be NULL. */
} BusCall;

/* Whether a sleeping thread waits for a D-Bus reply, and handles no events meanwhile. */
bool stack_is_in_bus_call(const Stack *stack);
/* Whether a D-Bus library has called the program. */
bool stack_is_in_bus_handler(const Stack *stack);
