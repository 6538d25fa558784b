/* Another OpenCL layer, to run beside the agent. It says when it sees clFinish. */
#include <CL/cl_layer.h>
#include <stdio.h>
#include <string.h>

static const cl_icd_dispatch *below;

static cl_int finish(cl_command_queue queue)
{
    fputs("the other layer saw clFinish\n", stderr);
    return below->clFinish(queue);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret)
{
    if (param_name != CL_LAYER_API_VERSION || param_value_size < sizeof(cl_layer_api_version))
        return CL_INVALID_VALUE;
    (void)param_value_size_ret;
    *(cl_layer_api_version *)param_value = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static const cl_icd_dispatch table = {.clFinish = finish};

    below = target_dispatch;
    *layer_dispatch_ret = &table;
    *num_entries_ret = num_entries;
    return CL_SUCCESS;
}
