#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "helpers/query/query.h"

enum {
    MAX_LISTED = 64,
    MAX_TEXT = 1024
};

static json_t *device_json(void *loader, cl_device_id device)
{
    LOAD(loader, clGetDeviceInfo);
    char name[MAX_TEXT] = "";
    char driver[MAX_TEXT] = "";
    cl_device_type type = 0;
    (void)clGetDeviceInfo_(device, CL_DEVICE_NAME, sizeof(name) - 1, name, nullptr);
    (void)clGetDeviceInfo_(device, CL_DRIVER_VERSION, sizeof(driver) - 1, driver, nullptr);
    (void)clGetDeviceInfo_(device, CL_DEVICE_TYPE, sizeof(type), &type, nullptr);
    return json_pack("{so ss so}", "name", json_text(name), "type",
                     type & CL_DEVICE_TYPE_GPU   ? "GPU"
                     : type & CL_DEVICE_TYPE_CPU ? "CPU"
                                                 : "other",
                     "driver", json_text(driver));
}

static json_t *platform_json(void *loader, cl_platform_id platform)
{
    LOAD(loader, clGetPlatformInfo);
    LOAD(loader, clGetDeviceIDs);
    char name[MAX_TEXT] = "";
    char version[MAX_TEXT] = "";
    cl_device_id devices[MAX_LISTED];
    cl_uint count = 0;
    (void)clGetPlatformInfo_(platform, CL_PLATFORM_NAME, sizeof(name) - 1, name, nullptr);
    (void)clGetPlatformInfo_(platform, CL_PLATFORM_VERSION, sizeof(version) - 1, version, nullptr);
    if (clGetDeviceIDs_(platform, CL_DEVICE_TYPE_ALL, MAX_LISTED, devices, &count) != CL_SUCCESS)
        count = 0;
    json_t *listed = json_array();
    for (cl_uint i = 0; i < MIN(count, MAX_LISTED); i++)
        json_array_append_new(listed, device_json(loader, devices[i]));
    return json_pack("{ss so so so}", "api", "OpenCL", "name", json_text(name), "version",
                     json_text(version), "devices", listed);
}

json_t *query_opencl(void)
{
    void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
    LOAD(loader, clGetPlatformIDs);
    if (!loader || !clGetPlatformIDs_)
        return json_pack("{so}", "error",
                         json_text(loader ? "libOpenCL.so.1 is no OpenCL loader"
                                          : "the loader cannot be loaded"));
    cl_platform_id platforms[MAX_LISTED];
    cl_uint count = 0;
    if (clGetPlatformIDs_(MAX_LISTED, platforms, &count) != CL_SUCCESS)
        count = 0;
    json_t *listed = json_array();
    for (cl_uint i = 0; i < MIN(count, MAX_LISTED); i++)
        json_array_append_new(listed, platform_json(loader, platforms[i]));
    return json_pack("{so}", "platforms", listed);
}
