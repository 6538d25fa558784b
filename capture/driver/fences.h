/* Asks a process's dma-bufs and sync_files for their fences, which neither waits nor signals. */
#pragma once

#include "lib/model/snapshot.h"

/* Names the fence of `file` that a thread waits for. */
void fences_read_wait(const Process *process, const Descriptor *file, DeviceWait *wait);
/* Sets the process's fences. */
void fences_list_pending(Process *process);
