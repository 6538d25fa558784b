/* A client sets off a fault in the preloaded driver by drawing with one of these values: as the
 * colour of a fill under X, as the width of a region under Wayland. */
#pragma once

#include <stdint.h>

enum fault {
    FAULT_SPIN = 0xdead01,
    FAULT_REPEATED_IOCTL,
    FAULT_RESTARTED_IOCTL,
    FAULT_SLEEP,
    FAULT_CORRUPT_LIST,
    FAULT_COUNTED_SPIN,
    FAULT_GPU_WAIT, /* Only in the test compositor. */
};

/* Exported by the driver. Returns only if `value` is no fault. */
void inject_fault(uint32_t value);
