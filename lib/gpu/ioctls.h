/* The ioctls in which a GPU's clients are found waiting, by name. */
#pragma once

#include "lib/model/descriptor.h"

typedef enum {
    TIMEOUT_NONE,
    TIMEOUT_FIXED,         /* The driver's own, which starts again if a signal interrupts it. */
    TIMEOUT_DEADLINE_NS,   /* On CLOCK_MONOTONIC. */
    TIMEOUT_DEADLINE_PAIR, /* The same, as seconds and nanoseconds. */
    TIMEOUT_LEFT_NS,
    TIMEOUT_LEFT_MS,
} TimeoutKind;

typedef struct {
    const char *driver; /* NULL for every driver. */
    uint8_t type, number;
    const char *name;
    bool waits; /* For work or a fence, as opposed to a lock. */
    TimeoutKind timeout;
    unsigned timeout_at; /* Its offset in the argument; for a fixed one, its seconds. */
} GpuIoctl;

/* Requests are matched without their size, since the structures grow. May be NULL. */
const GpuIoctl *gpu_ioctl_find(const char *driver, uint32_t request);
/* The offset of the 16-bit flags that select the kind of timeout; 0 if `ioctl` has none. */
unsigned gpu_ioctl_get_flags_offset(const GpuIoctl *ioctl);
/* The variant of `ioctl` that those `flags` select. */
const GpuIoctl *gpu_ioctl_apply_flags(const GpuIoctl *ioctl, uint16_t flags);
/* The seconds left, or INFINITY. `words` are the two at `timeout_at`. */
double gpu_ioctl_timeout(const GpuIoctl *ioctl, const uint64_t *words, double now);
/* A dma-buf or a sync_file. */
bool descriptor_has_fences(const Descriptor *descriptor);
