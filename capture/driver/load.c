#include "capture/driver/load.h"

#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/timed-task.h"
#include "lib/gpu/devices.h"
#include "lib/gpu/use.h"

static constexpr double READING_SECONDS = 0.2;

typedef struct {
    pid_t tid;
    GArray *descriptors, *devices;
    GpuUse use;
} Reading;

static void take_reading(void *data)
{
    Reading *reading = data;
    gpu_use_read(&reading->use, reading->tid, reading->descriptors, reading->devices);
    g_array_unref(reading->descriptors);
    g_array_unref(reading->devices);
}

static void read_use(Snapshot *snapshot, const Process *process, GpuUse *use)
{
    Reading *reading = g_new(Reading, 1);
    *reading = (Reading){.tid = process->tid,
                         .descriptors = g_array_ref(process->descriptors),
                         .devices = g_array_ref(process->traits->devices)};
    if (!timed_task_run(READING_SECONDS, take_reading, reading)) {
        snapshot_add_gap(snapshot, "GPU use", "the driver did not answer");
        return;
    }
    *use = reading->use;
    g_free(reading);
}

void load_read_first(Snapshot *snapshot, Process *process)
{
    if (process->traits->devices->len > 0)
        read_use(snapshot, process, &process->first_use);
}

/* It reads "fence SIGNALLED EMITTED", from two counters and with no lock. */
static bool virtio_has_finished(const GpuDevice *device)
{
    g_autofree char *text = read_file(DRM_DEBUGFS "/%d/virtio-gpu-irq-fence", device->card);
    g_auto(GStrv) words = g_strsplit_set(text ?: "", " \n", -1);
    return g_strv_length(words) >= 3 && g_str_equal(words[1], words[2]);
}

static bool is_surely_idle(const GpuDevice *device, double share)
{
    static const char *const without_engines[] = {
        "vgem",   "vkms", "bochs-drm", "simple-framebuffer", "ast", "mgag200",
        "cirrus", "udl",  nullptr};
    if (device->card < 0)
        return false;
    if (g_str_equal(device->driver, "virtio_gpu"))
        return virtio_has_finished(device);
    /* Only amdgpu counts a running job. Others add its time once it ends or, as i915 with GuC does,
     * once its context is switched out. */
    return gpu_device_is_asleep(device) || g_strv_contains(without_engines, device->driver) ||
           (share == 0 && g_str_equal(device->driver, "amdgpu"));
}

void load_read_last(Snapshot *snapshot, Process *process)
{
    if (process->first_use.time > 0)
        read_use(snapshot, process, &process->last_use);
    double share = gpu_use_share(&process->first_use, &process->last_use);
    bool is_idle = process->traits->devices->len > 0;
    FOR_EACH_VALUE(GpuDevice, device, process->traits->devices)
        is_idle = is_idle && is_surely_idle(device, share);
    process->device_state = share > 0 ? DEVICE_BUSY : is_idle ? DEVICE_IDLE : DEVICE_UNKNOWN;
}
