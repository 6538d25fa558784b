/* The OpenCL loader's layer interface, and the entry points that the layer stands in for. */
#include <string.h>

#include <CL/cl_layer.h>

#include "agent/launch-batch.h"
#include "agent/opencl/opencl.h"

const cl_icd_dispatch *below;

/* Most queries of objects are left out, since they never block. */
#define ENTRIES(X)                                                                                 \
    X(clGetDeviceIDs, opencl_forward)                                                              \
    X(clCreateContext, opencl_create_context, .status_at = 5)                                      \
    X(clCreateContextFromType, opencl_create_context, .status_at = 4)                              \
    X(clRetainContext, opencl_retain)                                                              \
    X(clReleaseContext, opencl_release)                                                            \
    X(clCreateCommandQueue, opencl_create_queue, .status_at = 3)                                   \
    X(clCreateCommandQueueWithProperties, opencl_create_queue, .status_at = 3)                     \
    X(clRetainCommandQueue, opencl_retain)                                                         \
    X(clReleaseCommandQueue, opencl_release)                                                       \
    X(clCreateBuffer, opencl_forward, .status_at = 4)                                              \
    X(clCreateBufferWithProperties, opencl_forward, .status_at = 5)                                \
    X(clCreateSubBuffer, opencl_forward, .status_at = 4)                                           \
    X(clCreateImage, opencl_forward, .status_at = 5)                                               \
    X(clReleaseMemObject, opencl_forward)                                                          \
    X(clCreateProgramWithSource, opencl_forward, .status_at = 4)                                   \
    X(clCreateProgramWithBinary, opencl_forward, .status_at = 6)                                   \
    X(clCreateProgramWithIL, opencl_forward, .status_at = 3)                                       \
    X(clBuildProgram, opencl_build)                                                                \
    X(clCompileProgram, opencl_build)                                                              \
    X(clLinkProgram, opencl_build, .status_at = 8)                                                 \
    X(clReleaseProgram, opencl_forward)                                                            \
    X(clCreateKernel, opencl_forward, .status_at = 2)                                              \
    X(clCloneKernel, opencl_forward, .status_at = 1)                                               \
    X(clCreateKernelsInProgram, opencl_forward)                                                    \
    X(clSetKernelArg, opencl_forward)                                                              \
    X(clSetKernelArgSVMPointer, opencl_forward)                                                    \
    X(clCreateUserEvent, opencl_create_user_event, .status_at = 1)                                 \
    X(clSetUserEventStatus, opencl_set_user_event)                                                 \
    X(clSetEventCallback, opencl_set_callback)                                                     \
    X(clGetEventInfo, opencl_get_event_info)                                                       \
    X(clRetainEvent, opencl_retain_event)                                                          \
    X(clReleaseEvent, opencl_release_event)                                                        \
    X(clFlush, opencl_forward)                                                                     \
    X(clFinish, opencl_finish)                                                                     \
    X(clWaitForEvents, opencl_wait_for_events)                                                     \
    X(clEnqueueNDRangeKernel, opencl_launch, .waits_at = 6)                                        \
    X(clEnqueueTask, opencl_enqueue, .waits_at = 2)                                                \
    X(clEnqueueNativeKernel, opencl_enqueue, .waits_at = 7)                                        \
    X(clEnqueueReadBuffer, opencl_enqueue, .waits_at = 6, .blocks_at = 2)                          \
    X(clEnqueueWriteBuffer, opencl_enqueue, .waits_at = 6, .blocks_at = 2)                         \
    X(clEnqueueReadBufferRect, opencl_enqueue, .waits_at = 11, .blocks_at = 2)                     \
    X(clEnqueueWriteBufferRect, opencl_enqueue, .waits_at = 11, .blocks_at = 2)                    \
    X(clEnqueueReadImage, opencl_enqueue, .waits_at = 8, .blocks_at = 2)                           \
    X(clEnqueueWriteImage, opencl_enqueue, .waits_at = 8, .blocks_at = 2)                          \
    X(clEnqueueMapBuffer, opencl_enqueue, .status_at = 9, .waits_at = 6, .blocks_at = 2)           \
    X(clEnqueueMapImage, opencl_enqueue, .status_at = 11, .waits_at = 8, .blocks_at = 2)           \
    X(clEnqueueUnmapMemObject, opencl_enqueue, .waits_at = 3)                                      \
    X(clEnqueueCopyBuffer, opencl_enqueue, .waits_at = 6)                                          \
    X(clEnqueueCopyBufferRect, opencl_enqueue, .waits_at = 10)                                     \
    X(clEnqueueCopyImage, opencl_enqueue, .waits_at = 6)                                           \
    X(clEnqueueCopyImageToBuffer, opencl_enqueue, .waits_at = 6)                                   \
    X(clEnqueueCopyBufferToImage, opencl_enqueue, .waits_at = 6)                                   \
    X(clEnqueueFillBuffer, opencl_enqueue, .waits_at = 6)                                          \
    X(clEnqueueFillImage, opencl_enqueue, .waits_at = 5)                                           \
    X(clEnqueueMigrateMemObjects, opencl_enqueue, .waits_at = 4)                                   \
    X(clEnqueueMarkerWithWaitList, opencl_enqueue, .waits_at = 1)                                  \
    X(clEnqueueBarrierWithWaitList, opencl_enqueue, .waits_at = 1)                                 \
    X(clEnqueueMarker, opencl_old_marker)                                                          \
    X(clEnqueueBarrier, opencl_old_barrier)                                                        \
    X(clEnqueueAcquireGLObjects, opencl_enqueue, .waits_at = 3)                                    \
    X(clEnqueueReleaseGLObjects, opencl_enqueue, .waits_at = 3)                                    \
    X(clEnqueueSVMFree, opencl_enqueue, .waits_at = 5)                                             \
    X(clEnqueueSVMMemcpy, opencl_enqueue, .waits_at = 5, .blocks_at = 1)                           \
    X(clEnqueueSVMMemFill, opencl_enqueue, .waits_at = 5)                                          \
    X(clEnqueueSVMMap, opencl_enqueue, .waits_at = 5, .blocks_at = 1)                              \
    X(clEnqueueSVMUnmap, opencl_enqueue, .waits_at = 2)                                            \
    X(clEnqueueSVMMigrateMem, opencl_enqueue, .waits_at = 5)

static WordFunction function_at(const cl_icd_dispatch *table, size_t offset)
{
    WordFunction function;
    memcpy(&function, (const char *)table + offset, sizeof(function));
    return function;
}

Word opencl_forward(const Entry *entry, Call *, Word *arguments)
{
    return call_with_words(function_at(below, entry->offset), arguments);
}

cl_int opencl_status(const Entry *entry, const Word *arguments, Word result)
{
    return entry->status_at ? *(const cl_int *)arguments[entry->status_at] : (cl_int)result;
}

static Word handle(const Entry *entry, Call *call, Word *arguments)
{
    call_enter(call, &entry->name);
    batch_close();
    if (entry->handler != opencl_launch && entry->handler != opencl_finish &&
        !ENTRY_IS(entry, clFlush))
        batch_note_change();
    return entry->handler(entry, call, arguments);
}

static Word intercept(const Entry *entry, Word *arguments, cl_int *spare_status)
{
    if (entry->status_at && !arguments[entry->status_at])
        arguments[entry->status_at] = (Word)spare_status;
    Call call;
    Word result;
    if (entry->handler != opencl_launch || !opencl_launch_again(entry, &call, arguments, &result))
        result = handle(entry, &call, arguments);
    cl_int status = opencl_status(entry, arguments, result);
    call_leave(&call, status, status < 0 ? opencl_error_name(status) : nullptr);
    return result;
}

#define DEFINE_STAND_IN(function, ...)                                                             \
    static Word stand_in_##function(WORD_PARAMETERS)                                               \
    {                                                                                              \
        static const Entry entry = {                                                               \
            {#function}, offsetof(cl_icd_dispatch, function), .handler = __VA_ARGS__};             \
        return intercept(&entry, WORDS, &(cl_int){CL_SUCCESS});                                    \
    }
ENTRIES(DEFINE_STAND_IN)

#define LIST_STAND_IN(function, ...) {offsetof(cl_icd_dispatch, function), stand_in_##function},
static const struct {
    size_t offset;
    WordFunction function;
} stand_ins[] = {ENTRIES(LIST_STAND_IN)};

EXPORTED cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret)
{
    static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    static const char name[] = "hangwatch";
    bool wants_name = param_name == CL_LAYER_NAME;
    size_t size = wants_name ? sizeof(name) : sizeof(version);
    if ((!wants_name && param_name != CL_LAYER_API_VERSION) ||
        (param_value && param_value_size < size))
        return CL_INVALID_VALUE;
    if (param_value)
        memcpy(param_value, wants_name ? (const void *)name : &version, size);
    if (param_value_size_ret)
        *param_value_size_ret = size;
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                            cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch table;
    size_t size =
        num_entries * sizeof(void *) < sizeof(table) ? num_entries * sizeof(void *) : sizeof(table);
    /* Listed twice, or under a second loader, the layer would call itself or the wrong one. */
    if (below || size <= offsetof(cl_icd_dispatch, clSetEventCallback))
        return CL_INVALID_VALUE;
    below = target_dispatch;
    memcpy(&table, below, size);
    for (size_t i = 0; i < sizeof(stand_ins) / sizeof(*stand_ins); i++)
        if (function_at(&table, stand_ins[i].offset))
            memcpy((char *)&table + stand_ins[i].offset, &stand_ins[i].function,
                   sizeof(WordFunction));
    *layer_dispatch_ret = &table;
    *num_entries_ret = (cl_uint)(size / sizeof(void *));
    return CL_SUCCESS;
}

/* Newer Khronos loaders skip a layer that lacks these two. */
EXPORTED cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target,
                                          cl_uint *own_count, const cl_icd_dispatch **own,
                                          const void *properties);
EXPORTED cl_int clDeinitLayer(void);

cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *target, cl_uint *own_count,
                                 const cl_icd_dispatch **own, const void *)
{
    return clInitLayer(count, target, own_count, own);
}

cl_int clDeinitLayer(void)
{
    below = nullptr;
    return CL_SUCCESS;
}
