/* Which process is to answer a D-Bus call. */
#pragma once

#include "lib/model/snapshot.h"

/* Whether the thread is the one in its process's `bus_call`, and its stack confirms the call. */
bool thread_is_bus_caller(const Thread *thread);
/* The client with more signs than any other; NULL if there is none, or it was not captured. */
const Process *bus_service_find(const Snapshot *snapshot, const Thread *caller);
/* A thread that a D-Bus library has called; may be NULL. */
const Thread *bus_service_find_handler(const Process *service);
