#include "lib/model/gpu.h"

const GpuDevice *gpu_device_of(const GArray *devices, const Descriptor *descriptor)
{
    for (guint i = 0; descriptor && devices && i < devices->len; i++)
        if (g_array_index(devices, GpuDevice, i).number == descriptor->device)
            return &g_array_index(devices, GpuDevice, i);
    return nullptr;
}

void client_traits_free(ClientTraits *traits)
{
    if (!traits)
        return;
    g_clear_pointer(&traits->apis, g_ptr_array_unref);
    g_clear_pointer(&traits->devices, g_array_unref);
    g_free(traits);
}
