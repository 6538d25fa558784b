/* The lifetime of whatever the program has a handle to: contexts, queues and sync objects.
 *
 * objects.h, queues.h, operations.h and sync-objects.h are the model into which each API's calls
 * are translated. They share these rules:
 *
 * - A function that takes `writer` is called inside WITH_WRITER, so that several can share one
 *   critical section. The others take the lock themselves.
 * - Before passing both `call` and `writer`, use call_site: unwinding must not hold the lock.
 * - A handle is any nonzero number that is unique in the process. A handle with no record, a NULL
 *   record and a NULL writer are ignored, since any record can fail to be allocated.
 * - An AgentRecord pointer is opaque to an API, and valid only while the lock is held. */
#pragma once

#include "agent/calls.h"

AgentRecord *object_add(Call *call, StateWriter *writer, RecordKind kind, uint64_t handle,
                        uint32_t flags);
void object_create(Call *call, RecordKind kind, uint64_t handle);

/* Call both before the driver, which may then give the same handle to another thread. */
void object_destroy(uint64_t handle);
/* At zero references the handle is unbound. The record stays if operations depend on it. */
void object_add_references(uint64_t handle, int delta);

void object_set_name(uint64_t handle, const char *name);
