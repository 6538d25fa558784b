#include "report/gpu-json.h"

#include "lib/base/each.h"
#include "lib/gpu/use.h"

static constexpr unsigned MAX_EVENTS = 50;

static json_t *device_json(const GpuDevice *device)
{
    return json_pack("{so so so so so so so so}", "path", json_text(device->path), "driver",
                     json_text(device->driver), "version", json_text(device->version), "pci_slot",
                     json_text(device->pci_slot), "pci_id", json_text(device->pci_id),
                     "pci_subsystem", json_text(device->pci_subsystem), "power",
                     json_text(device->power), "pci_power", json_text(device->pci_power));
}

static json_t *events_json(const Snapshot *snapshot)
{
    json_t *array = json_array();
    for (guint i = snapshot->events->len - MIN(snapshot->events->len, MAX_EVENTS);
         i < snapshot->events->len; i++) {
        const LoggedEvent *logged = &g_array_index(snapshot->events, LoggedEvent, i);
        const GpuEvent *event = &logged->event;
        json_array_append_new(
            array, json_pack("{so so so sb so}", "seconds",
                             json_measure(MAX(snapshot->clocks.monotonic - logged->time, 0)),
                             "driver", json_text(*event->driver ? event->driver : nullptr),
                             "meaning", json_text(event->meaning), "hang", event->is_hang, "pid",
                             event->pid ? json_integer(event->pid) : json_null()));
    }
    return array;
}

json_t *driver_report(const Snapshot *snapshot, const Process *process)
{
    static const char *const states[] = {
        [DEVICE_IDLE] = "idle", [DEVICE_BUSY] = "busy", [DEVICE_FAULTED] = "faulted"};
    json_t *devices = json_array();
    json_t *fences = json_array();
    json_t *files = json_array();
    FOR_EACH_VALUE(GpuDevice, device, process->traits->devices)
        json_array_append_new(devices, device_json(device));
    FOR_EACH_VALUE(Fence, fence, process->fences)
        json_array_append_new(
            fences, json_pack("{si so}", "fd", fence->fd, "name", json_text(fence->name)));
    FOR_EACH_VALUE(DriverFile, file, snapshot->files)
        json_array_append_new(files, json_text(file->name));
    g_autoptr(json_t) nvml = snapshot_parse_nvml(snapshot);
    return json_pack(
        "{so so sO ss? so* sO* so so so}", "apis", json_texts(process->traits->apis), "devices",
        devices, "platforms", snapshot->platforms, "state",
        states[snapshot_device_state(snapshot, process)], "use",
        process->last_use.clients ? gpu_use_json(&process->first_use, &process->last_use) : nullptr,
        "nvml", json_object_get(nvml, "gpus"), "fences", fences, "events", events_json(snapshot),
        "files", files);
}
