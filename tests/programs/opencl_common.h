/* One device, one queue and a few kernels, for the OpenCL test programs. */
#pragma once

#include "test_program.h"

#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#include <CL/cl.h>

extern cl_device_id device;
extern cl_context context;
extern cl_command_queue queue;
extern size_t work_items;

void open_device(void);
cl_program build_program(const char *options);
/* The kernel gets a buffer of its own, which holds `first_word`. */
void enqueue_kernel_for(const char *name, cl_uint first_word, cl_uint count, const cl_event *after,
                        cl_event *event);
void enqueue_kernel(const char *name, cl_uint first_word, const cl_event *after);
/* Expects never to return. */
void finish(void);
