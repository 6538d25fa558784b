#include "symbolize/driver-digest.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/gpu/devices.h"

static constexpr int LOG_TAIL_SIZE = 32768;

static void digest_nvml(Snapshot *snapshot, Process *process)
{
    g_autoptr(json_t) answer = snapshot_parse_nvml(snapshot);
    size_t i;
    const json_t *gpu;
    if (json_object_get(answer, "error"))
        snapshot_add_gap(snapshot, NVML_FILE, "%s", json_get_text(answer, "error", "?"));
    json_array_foreach(json_object_get(answer, "gpus"), i, gpu) {
        double percent = json_get_measure(gpu, "percent");
        if (json_get_text(gpu, "fault", nullptr) && !snapshot->fault)
            snapshot->fault = g_intern_string(json_get_text(gpu, "fault", nullptr));
        if (json_is_true(json_object_get(gpu, "has_process")) && percent >= 0 &&
            process->device_state != DEVICE_BUSY)
            process->reported_state =
                percent > 0 || process->reported_state == DEVICE_BUSY ? DEVICE_BUSY : DEVICE_IDLE;
    }
}

static void add_x_log(Snapshot *snapshot, const Target *target)
{
    FOR_EACH_VALUE(Descriptor, file, target->process->descriptors) {
        g_autofree char *name = g_ascii_strdown(text_basename(file->target), -1);
        struct stat log;
        if (*file->target != '/' || file->fd <= STDERR_FILENO ||
            (!strstr(name, ".log") && !strstr(name, "xorg")) ||
            fstatat(target->root, file->target + 1, &log, 0) < 0 || !S_ISREG(log.st_mode))
            continue;
        auto_fd int fd = openat(target->root, file->target + 1, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        GString *tail = g_string_set_size(g_string_new(nullptr), LOG_TAIL_SIZE);
        ssize_t got = pread(fd, tail->str, tail->len, MAX(log.st_size - LOG_TAIL_SIZE, 0));
        snapshot->input_overflowed = got > 0 && g_strstr_len(tail->str, got, "EQ overflow");
        snapshot_add_file(snapshot, "gpu/Xorg.log", g_string_truncate(tail, (size_t)MAX(got, 0)));
        return;
    }
}

/* Takes `text`. */
static const char *intern_and_free(char *text)
{
    g_autofree char *owned = text;
    return g_intern_string(owned);
}

static const char *find_setting(const char *settings, const char *key)
{
    const char *line = settings ? strstr(settings, key) : nullptr;
    return intern_and_free(line ? g_strndup(line + strlen(key), strcspn(line + strlen(key), "\n"))
                                : nullptr);
}

/* These sysfs files come from the kernel's memory; others, such as "config", wake the device. */
static void read_device_attributes(GpuDevice *device)
{
    g_autofree char *settings = gpu_device_attribute(device, "uevent");
    device->version = intern_and_free(gpu_driver_version(device));
    device->pci_slot = find_setting(settings, "PCI_SLOT_NAME=");
    device->pci_id = find_setting(settings, "PCI_ID=");
    device->pci_subsystem = find_setting(settings, "PCI_SUBSYS_ID=");
    device->power = intern_and_free(gpu_device_attribute(device, "power/runtime_status"));
    device->pci_power = intern_and_free(gpu_device_attribute(device, "power_state"));
}

void driver_digest(Snapshot *snapshot, const Target *target)
{
    FOR_EACH_VALUE(GpuDevice, device, target->process->traits->devices)
        read_device_attributes(device);
    digest_nvml(snapshot, target->process);
    if (target->process->traits->display == DISPLAY_X)
        add_x_log(snapshot, target);
}
