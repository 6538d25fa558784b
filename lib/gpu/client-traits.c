#include "lib/gpu/client-traits.h"

#include <string.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/gpu/devices.h"
#include "lib/gpu/wayland-server.h"
#include "lib/model/libraries.h"
#include "lib/procfs/proc.h"

#define OPENCL_VENDORS "/etc/OpenCL/vendors"

static void add_api(ClientTraits *traits, const char *api)
{
    if (!g_ptr_array_find_with_equal_func(traits->apis, api, g_str_equal, nullptr))
        g_ptr_array_add(traits->apis, (char *)api);
}

static bool maps_registered_opencl_driver(const Maps *maps)
{
    g_autoptr(GDir) vendors = g_dir_open(OPENCL_VENDORS, 0, nullptr);
    for (const char *name; vendors && (name = g_dir_read_name(vendors));) {
        g_autofree char *library = read_file(OPENCL_VENDORS "/%s", name);
        if (library && *g_strstrip(library) && strstr(maps->text, text_basename(library)))
            return true;
    }
    return false;
}

/* A driver that we do not know by name shows in how its loader was told about it. */
static bool loader_has_driver(pid_t tid, const Maps *maps, const char *api)
{
    static const char *const settings[][2] = {
        {"OpenCL", "OCL_ICD_VENDORS"},    {"OpenCL", "OCL_ICD_FILENAMES"},
        {"OpenCL", "OPENCL_VENDOR_PATH"}, {"Vulkan", "VK_ICD_FILENAMES"},
        {"Vulkan", "VK_DRIVER_FILES"},    {"Vulkan", "VK_ADD_DRIVER_FILES"},
    };
    g_auto(GStrv) environment = proc_read_strings(tid, "environ");
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (g_str_equal(settings[i][0], api) && g_environ_getenv(environment, settings[i][1]))
            return true;
    return g_str_equal(api, "OpenCL") && maps_registered_opencl_driver(maps);
}

static bool maps_library(const Maps *maps, const char *prefix)
{
    for (size_t i = 0; maps && i < maps->count; i++)
        if (maps->items[i].executable &&
            g_str_has_prefix(text_basename(maps->items[i].path), prefix))
            return true;
    return false;
}

/* A driver library that serves two APIs is in use for those whose loaders are mapped. */
static void add_runtime_apis(ClientTraits *traits, const Maps *maps, const GpuRuntime *runtime)
{
    bool uses_vulkan = runtime->is_also_vulkan && maps_library(maps, "libvulkan.so");
    if (uses_vulkan)
        add_api(traits, "Vulkan");
    if (!uses_vulkan || maps_library(maps, "libGLdispatch.so"))
        add_api(traits, runtime->api);
}

/* It has all that its parent has, and serves nobody. */
static bool is_fork_of_parent(pid_t tid)
{
    ProcStat stat;
    if (!proc_read_stat(tid, &stat) || !stat.forked_without_exec)
        return false;
    g_autofree char *own = read_link("/proc/%d/exe", tid);
    g_autofree char *parents = read_link("/proc/%d/exe", stat.parent);
    return own && g_strcmp0(own, parents) == 0;
}

static void read_display_role(ClientTraits *traits, pid_t tid, const Maps *maps,
                              const GArray *descriptors)
{
    /* X servers of every kind use this font library, and only they and the font server do. */
    bool is_x_server = maps_library(maps, "libXfont");
    traits->wayland_epoll_fd =
        is_x_server ? -1
                    : wayland_server_find_epoll(tid, descriptors,
                                                maps_library(maps, "libwayland-server.so"));
    if ((is_x_server || traits->wayland_epoll_fd >= 0) && !is_fork_of_parent(tid))
        traits->display = is_x_server ? DISPLAY_X : DISPLAY_WAYLAND;
}

ClientTraits *client_traits_read(pid_t tid, const Maps *maps, const GArray *descriptors)
{
    ClientTraits *traits = g_new0(ClientTraits, 1);
    traits->apis = g_ptr_array_new();
    traits->devices = gpu_devices_find(descriptors);
    read_display_role(traits, tid, maps, descriptors);
    for (size_t i = 0; maps && i < maps->count; i++) {
        const Mapping *mapping = &maps->items[i];
        const GpuRuntime *runtime = mapping->executable ? gpu_runtime_find(mapping->path) : nullptr;
        if (runtime &&
            (runtime->role != RUNTIME_LOADER || loader_has_driver(tid, maps, runtime->api)))
            add_runtime_apis(traits, maps, runtime);
    }
    return traits;
}

bool client_traits_make_client(const ClientTraits *traits)
{
    return traits->apis->len || traits->devices->len || traits->display != DISPLAY_NONE;
}
