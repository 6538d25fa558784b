/* What a process uses of its GPUs, from the DRM usage statistics in fdinfo. */
#pragma once

#include "lib/base/json.h"
#include "lib/model/gpu.h"

/* Adds in one open file's fdinfo. */
void gpu_use_add(GpuUse *use, const char *fdinfo);
/* Can block behind a wedged driver. It leaves out a sleeping GPU, which it would wake. */
void gpu_use_read(GpuUse *use, pid_t tid, const GArray *descriptors, const GArray *devices);

/* The busiest engine's share of the time between two readings; NAN if no driver counts it. */
double gpu_use_share(const GpuUse *before, const GpuUse *after);
/* "percent" and "memory_bytes", with "engines" and "memory" by name. */
json_t *gpu_use_json(const GpuUse *before, const GpuUse *after);
