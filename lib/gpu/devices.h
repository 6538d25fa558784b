/* Recognises GPU runtimes and device nodes by name. Never opens a device: that can wake it. */
#pragma once

#include "lib/model/gpu.h"

#define DRM_DEBUGFS "/sys/kernel/debug/dri"

/* The GPU device nodes among `descriptors`, each once, as an array of GpuDevice. */
GArray *gpu_devices_find(const GArray *descriptors);
/* A file of the device's in sysfs, without its final newline; may be NULL. */
char *gpu_device_attribute(const GpuDevice *device, const char *name);
bool gpu_device_is_asleep(const GpuDevice *device);
/* Whether any GPU of `driver` is runtime-suspended; with NULL, any GPU at all. */
bool gpu_driver_has_suspended_device(const char *driver);
/* `bus_id` is a device's name in sysfs; a PCI address may lack its function. Does not block. */
bool gpu_device_has_bus_id(const GpuDevice *device, const char *bus_id);
/* Learns which /dev/nvidiaN is which GPU, in threads, waiting up to `timeout_seconds` for them.
 * Until then gpu_device_has_bus_id() accepts any such node. Not thread-safe. */
void gpu_load_nvidia_minors(double timeout_seconds);
/* NULL for a driver that is part of the kernel and has no version of its own. */
char *gpu_driver_version(const GpuDevice *device);
