#include "lib/gpu/devices.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/procfs/proc.h"

#define NVIDIA_GPUS "/proc/driver/nvidia/gpus"

/* Most of these majors are given out when a module loads, so the tables are read each time. */
static char *registered_name(const char *table, unsigned number)
{
    g_autofree char *text = read_file("%s", table);
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *name;
        if (strtoul(line, &name, 10) == number && name != line)
            return g_strdup(g_strstrip(name));
    }
    return nullptr;
}

static char *first_match(dev_t device, const char *pattern)
{
    g_autofree char *whole =
        g_strdup_printf("/sys/dev/char/%u:%u/%s", major(device), minor(device), pattern);
    glob_t found;
    char *path = glob(whole, 0, nullptr, &found) == 0 ? g_strdup(found.gl_pathv[0]) : nullptr;
    globfree(&found);
    return path;
}

static int card_of(dev_t device)
{
    g_autofree char *path = first_match(device, "device/drm/card*");
    return path ? (int)strtol(text_basename(path) + strlen("card"), nullptr, 10) : -1;
}

static char *driver_of(dev_t device)
{
    enum {
        MEMORY_MAJOR = 1,
        TTY_MAJOR = 5,
        MISC_MAJOR = 10,
        PTS_MAJOR = 136
    };
    unsigned number = major(device);
    if (number == 0 || number == MEMORY_MAJOR || number == TTY_MAJOR || number == PTS_MAJOR)
        return nullptr;

    g_autofree char *class = number == MISC_MAJOR ? registered_name("/proc/misc", minor(device))
                                                  : registered_name("/proc/devices", number);
    if (!class)
        return nullptr;
    if (g_str_has_prefix(class, "nvidia"))
        return g_strdup("nvidia");
    if (g_str_equal(class, "kfd"))
        return g_strdup("amdgpu");
    if (!g_strv_contains((const char *[]){"drm", "accel", "dxg", nullptr}, class))
        return nullptr;
    /* virtio's is a level down from its bus's, and a virtual device has only its own name. */
    g_autofree char *path = first_match(device, "device/virtio*/driver") ?: first_match(device, "device/driver") ?: first_match(device, "device");
    g_autofree char *link = path ? read_link("%s", path) : nullptr;
    return g_strdup(link ? text_basename(link) : class);
}

GArray *gpu_devices_find(const GArray *descriptors)
{
    GArray *devices = g_array_new(FALSE, FALSE, sizeof(GpuDevice));
    for (guint i = 0; descriptors && i < descriptors->len; i++) {
        const Descriptor *descriptor = &g_array_index(descriptors, Descriptor, i);
        if (gpu_device_of(devices, descriptor))
            continue;
        g_autofree char *driver = driver_of(descriptor->device);
        GpuDevice device = {.driver = g_intern_string(driver), .number = descriptor->device};
        if (!device.driver)
            continue;
        device.card = card_of(device.number);
        device.path = g_intern_string(descriptor->target);
        g_array_append_val(devices, device);
    }
    return devices;
}

char *gpu_device_attribute(const GpuDevice *device, const char *name)
{
    char *text = read_file("/sys/dev/char/%u:%u/device/%s", major(device->number),
                           minor(device->number), name);
    return text ? g_strchomp(text) : nullptr;
}

static bool is_suspended(const char *device_directory)
{
    g_autofree char *status = read_file("%s/power/runtime_status", device_directory);
    return status && g_str_has_prefix(status, "suspend");
}

static char *get_sysfs_directory(const GpuDevice *device)
{
    return g_strdup_printf("/sys/dev/char/%u:%u/device", major(device->number),
                           minor(device->number));
}

bool gpu_device_is_asleep(const GpuDevice *device)
{
    g_autofree char *directory = get_sysfs_directory(device);
    return is_suspended(directory);
}

bool gpu_driver_has_suspended_device(const char *driver)
{
    /* NVIDIA's GPUs have no DRM node unless nvidia-drm is loaded. */
    g_autofree char *pattern =
        driver ? g_strdup_printf("/sys/bus/pci/drivers/%s/*:*", driver)
               : g_strdup("/sys/{bus/pci/drivers/nvidia/*:*,class/drm/renderD*/device}");
    glob_t found = {};
    bool has_suspended = false;
    (void)glob(pattern, GLOB_BRACE, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        has_suspended = has_suspended || is_suspended(found.gl_pathv[i]);
    globfree(&found);
    return has_suspended;
}

typedef struct {
    char *bus_id;
    _Atomic int minor; /* -1 until it is known. */
    GAsyncQueue *completion;
} NvidiaGpu;

/* An array of NvidiaGpu. Never freed: a reader can be stuck in the driver. */
static GPtrArray *nvidia_gpus;

static void *read_nvidia_minor(void *data)
{
    NvidiaGpu *gpu = data;
    g_autofree char *text = read_file(NVIDIA_GPUS "/%s/information", gpu->bus_id);
    if (proc_field(text, "Device Minor"))
        gpu->minor = (int)proc_field_number(text, "Device Minor", 10);
    g_async_queue_push(gpu->completion, gpu);
    return nullptr;
}

static const NvidiaGpu *find_nvidia_gpu(const char *bus_id)
{
    if (!nvidia_gpus)
        return nullptr;
    FOR_EACH(NvidiaGpu, gpu, nvidia_gpus)
        if (g_str_has_prefix(gpu->bus_id, bus_id))
            return gpu;
    return nullptr;
}

void gpu_load_nvidia_minors(double timeout_seconds)
{
    double deadline = monotonic_seconds() + timeout_seconds;
    /* Some driver versions resume the GPU to answer. */
    bool is_readable = !gpu_driver_has_suspended_device("nvidia");
    g_autoptr(GDir) directory = g_dir_open(NVIDIA_GPUS, 0, nullptr);
    nvidia_gpus = nvidia_gpus ?: g_ptr_array_new();
    for (const char *name; is_readable && directory && (name = g_dir_read_name(directory));) {
        if (find_nvidia_gpu(name))
            continue;
        NvidiaGpu *gpu = g_new(NvidiaGpu, 1);
        *gpu = (NvidiaGpu){g_strdup(name), -1, g_async_queue_new()};
        g_ptr_array_add(nvidia_gpus, gpu);
        g_thread_unref(g_thread_new("nvidia-minor", read_nvidia_minor, gpu));
        (void)g_async_queue_timeout_pop(gpu->completion,
                                        (guint64)(MAX(deadline - monotonic_seconds(), 0) * 1e6));
    }
}

/* The nodes of NVIDIA's own driver have no device in sysfs. */
static bool nvidia_node_has_bus_id(dev_t node, const char *bus_id)
{
    enum {
        NVIDIA_MAJOR = 195,
        MAX_GPU_MINOR = 247
    };
    if (major(node) != NVIDIA_MAJOR || minor(node) > MAX_GPU_MINOR)
        return false;
    const NvidiaGpu *gpu = find_nvidia_gpu(bus_id);
    if (gpu && gpu->minor >= 0)
        return gpu->minor == (int)minor(node);
    g_autofree char *path =
        g_strconcat(NVIDIA_GPUS "/", bus_id, strchr(bus_id, '.') ? "" : ".0", nullptr);
    return gpu || g_file_test(path, G_FILE_TEST_IS_DIR);
}

bool gpu_device_has_bus_id(const GpuDevice *device, const char *bus_id)
{
    g_autofree char *directory = get_sysfs_directory(device);
    g_autofree char *link = read_link("%s", directory);
    if (!link)
        return nvidia_node_has_bus_id(device->number, bus_id);
    const char *name = text_basename(link);
    return g_str_has_prefix(name, bus_id) && strchr(".", name[strlen(bus_id)]);
}

char *gpu_driver_version(const GpuDevice *device)
{
    g_autofree char *module = g_strdelimit(g_strdup(device->driver), "-", '_');
    char *version = read_file("/sys/module/%s/version", module);
    return version ? g_strchomp(version) : nullptr;
}
