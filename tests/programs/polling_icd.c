/* The least OpenCL driver that the loader accepts. Like a vendor's, it is stripped and waits for
 * its device by yielding or napping; the device never answers. */
#include <CL/cl_icd.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const cl_icd_dispatch dispatch;
/* The loader looks only at an object's first word, so one object plays every part. */
static const cl_icd_dispatch *object = &dispatch;
static volatile int device_is_idle;

static cl_int get_platform_info(cl_platform_id platform, cl_platform_info name, size_t size,
                                void *value, size_t *size_needed)
{
    const char *text = name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : "Polling";

    (void)platform;
    if (size_needed)
        *size_needed = strlen(text) + 1;
    if (value && size > strlen(text))
        memcpy(value, text, strlen(text) + 1);
    return CL_SUCCESS;
}

static cl_int list_one(void **objects, cl_uint *count)
{
    if (objects)
        objects[0] = &object;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

/* The API fixes these signatures. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

cl_int clIcdGetPlatformIDsKHR(cl_uint num_entries, cl_platform_id *platforms,
                              cl_uint *num_platforms)
{
    return list_one((void **)platforms, num_platforms);
}

void *clGetExtensionFunctionAddress(const char *func_name)
{
    if (strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0)
        return clIcdGetPlatformIDsKHR;
    return strcmp(func_name, "clGetPlatformInfo") == 0 ? get_platform_info : nullptr;
}

static cl_int get_devices(cl_platform_id platform, cl_device_type type, cl_uint room,
                          cl_device_id *devices, cl_uint *count)
{
    return list_one((void **)devices, count);
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices,
                                 void (*notify)(const char *, const void *, size_t, void *),
                                 void *data, cl_int *error)
{
    return (cl_context)&object;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties properties, cl_int *error)
{
    return (cl_command_queue)&object;
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                              size_t *size_needed)
{
    return CL_INVALID_VALUE;
}

static cl_int get_queue_info(cl_command_queue queue, cl_command_queue_info name, size_t size,
                             void *value, size_t *size_needed)
{
    return CL_INVALID_VALUE;
}

static cl_int finish(cl_command_queue queue)
{
    const char *naps = getenv("POLLING_ICD_NAPS");

    while (!device_is_idle)
        (void)(naps ? usleep(1) : sched_yield());
    return CL_SUCCESS;
}

static const cl_icd_dispatch dispatch = {
    .clGetPlatformInfo = get_platform_info,
    .clGetDeviceIDs = get_devices,
    .clCreateContext = create_context,
    .clCreateCommandQueue = create_queue,
    .clGetDeviceInfo = get_device_info,
    .clGetCommandQueueInfo = get_queue_info,
    .clFinish = finish,
};
