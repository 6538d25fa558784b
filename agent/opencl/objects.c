/* Contexts, queues, user events and program builds. */
#include <stdlib.h>

#include "agent/objects.h"
#include "agent/opencl/opencl.h"
#include "agent/queues.h"

enum {
    MAX_DEVICES = 16
};

static void note_device(cl_device_id device)
{
    cl_platform_id platform = nullptr;
    char platform_name[256] = "";
    char name[256] = "";
    (void)below->clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof(name), name, nullptr);
    if (below->clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(platform), &platform, nullptr) ==
        0)
        (void)below->clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof(platform_name),
                                       platform_name, nullptr);
    writer_add_device("OpenCL", platform_name, name);
}

Word opencl_create_context(const Entry *entry, Call *call, Word *arguments)
{
    Word context = opencl_forward(entry, call, arguments);
    object_create(call, RECORD_CONTEXT, context);
    return context;
}

Word opencl_create_queue(const Entry *entry, Call *call, Word *arguments)
{
    Word queue = opencl_forward(entry, call, arguments);
    cl_command_queue_properties properties = 0;
    if (!queue)
        return queue;
    note_device((cl_device_id)arguments[1]);
    (void)below->clGetCommandQueueInfo((cl_command_queue)queue, CL_QUEUE_PROPERTIES,
                                       sizeof(properties), &properties, nullptr);
    queue_create(call, queue, properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    return queue;
}

Word opencl_create_user_event(const Entry *entry, Call *call, Word *arguments)
{
    Word event = opencl_forward(entry, call, arguments);
    object_create(call, RECORD_USER_EVENT, event);
    return event;
}

Word opencl_retain(const Entry *entry, Call *call, Word *arguments)
{
    object_add_references(arguments[0], 1);
    return opencl_forward(entry, call, arguments);
}

Word opencl_release(const Entry *entry, Call *call, Word *arguments)
{
    object_add_references(arguments[0], -1);
    return opencl_forward(entry, call, arguments);
}

Word opencl_retain_event(const Entry *entry, Call *call, Word *arguments)
{
    return (writer_has(RECORD_USER_EVENT) ? opencl_retain : opencl_forward)(entry, call, arguments);
}

Word opencl_release_event(const Entry *entry, Call *call, Word *arguments)
{
    return (writer_has(RECORD_USER_EVENT) ? opencl_release : opencl_forward)(entry, call,
                                                                             arguments);
}

static void read_log(cl_program program, cl_device_id device, AgentBuild *build)
{
    size_t size = 0;
    (void)below->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    char *log = size > 1 ? calloc(size + 1, 1) : nullptr;
    if (log && below->clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log,
                                            nullptr) == 0)
        copy_text(build->log, sizeof(build->log), log);
    free(log);
}

Word opencl_build(const Entry *entry, Call *call, Word *arguments)
{
    Word result = opencl_forward(entry, call, arguments);
    cl_program program = (cl_program)(ENTRY_IS(entry, clLinkProgram) ? result : arguments[0]);
    AgentBuild build = {{entry->name, coarse_now()},
                        opencl_status(entry, arguments, result),
                        .site = *call_site(call)};

    /* With a callback the build may go on, and asking for its log could wait for it. */
    size_t callback_at = ENTRY_IS(entry, clBuildProgram)  ? 4
                         : ENTRY_IS(entry, clLinkProgram) ? 6
                                                          : 7;
    cl_device_id devices[MAX_DEVICES] = {};
    if (program && build.code != CL_INVALID_PROGRAM && !arguments[callback_at])
        (void)below->clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof(devices), devices,
                                      nullptr);
    for (size_t i = 0; i < MAX_DEVICES && devices[i] && !*build.log; i++)
        read_log(program, devices[i], &build);
    writer_add_build(&build);
    return result;
}
