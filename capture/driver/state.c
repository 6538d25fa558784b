#include "capture/driver/state.h"

#include <fcntl.h>
#include <glob.h>

#include "capture/driver/collectors.h"
#include "capture/driver/fences.h"
#include "capture/isolation.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/gpu/devices.h"
#include "lib/gpu/events.h"
#include "lib/procfs/kernel-threads.h"

static constexpr double COLLECTION_SECONDS = 0.7;
static constexpr double NVIDIA_MINOR_TIMEOUT_SECONDS = 0.1;

enum {
    MAX_LOG_LINES = 300,
    /* It tells of other clients, or holds addresses or their memory. */
    ROOT_ONLY = 1 << 0,
    /* Reading it wakes a sleeping GPU. */
    WAKES = 1 << 1,
};

typedef enum {
    IN_DEBUGFS,
    IN_CARD,
    IN_DEVICE,
    IN_KFD_PROCESS,
    IN_ROOT,
} Directory;

/* The only driver files that are ever opened. Their neighbours reset the GPU, evict its memory or
 * never end when read, whatever their mode says. Nothing is written, which would clear a dump. */
static const struct {
    const char *driver; /* NULL for every DRM driver. */
    const char *name;
    Directory directory;
    unsigned flags;
    const char *pattern; /* NULL if it is the name. */
} files[] = {
    {nullptr, "name", IN_DEBUGFS, 0, nullptr},
    {nullptr, "clients", IN_DEBUGFS, ROOT_ONLY, nullptr},
    {nullptr, "state", IN_DEBUGFS, ROOT_ONLY, nullptr},
    {nullptr, "devcoredump", IN_DEVICE, ROOT_ONLY, "devcoredump/data"},
    {nullptr, "dma-bufs", IN_ROOT, ROOT_ONLY, "sys/kernel/debug/dma_buf/bufinfo"},
    {"amdgpu", "amdgpu_fence_info", IN_DEBUGFS, 0, nullptr},
    {"amdgpu", "amdgpu_vm_info", IN_DEBUGFS, ROOT_ONLY, nullptr},
    {"amdgpu", "amdgpu_pm_info", IN_DEBUGFS, WAKES, nullptr},
    {"amdgpu", "kfd", IN_KFD_PROCESS, 0, "{queues/*/type,queues/*/size,queues/*/gpuid,vram_*}"},
    {"i915", "error", IN_CARD, ROOT_ONLY, nullptr},
    {"i915", "i915_wedged", IN_DEBUGFS, 0, nullptr},
    {"i915", "i915_engine_info", IN_DEBUGFS, ROOT_ONLY | WAKES, nullptr},
    {"xe", "hw_engines", IN_DEBUGFS, ROOT_ONLY | WAKES, "gt[0-9]/hw_engines"},
    {"virtio_gpu", "virtio-gpu-irq-fence", IN_DEBUGFS, 0, nullptr},
    {"nvidia", "nvidia-version", IN_ROOT, 0, "proc/driver/nvidia/version"},
    {"nvidia", "nvidia-params", IN_ROOT, 0, "proc/driver/nvidia/params"},
    {"nvidia", "nvidia-gpus", IN_ROOT, WAKES, "proc/driver/nvidia/gpus/*/information"},
    {"nvidia", "nvidia-warnings", IN_ROOT, 0, "proc/driver/nvidia/warnings/*"},
};

typedef struct {
    Snapshot *snapshot;
    const Process *subject;
    uid_t reader;
    Collectors *collectors;
    GHashTable *names; /* Those already taken: several nodes lead to one device. */
} Gathering;

static char *directory_path(const Gathering *gathering, Directory directory,
                            const GpuDevice *device)
{
    if (directory == IN_ROOT)
        return g_strdup("");
    if (directory == IN_KFD_PROCESS)
        return g_strdup_printf("/sys/class/kfd/kfd/proc/%d", gathering->subject->pid);
    if (device->card < 0)
        return nullptr;
    return directory == IN_DEBUGFS ? g_strdup_printf(DRM_DEBUGFS "/%d", device->card)
                                   : g_strdup_printf("/sys/class/drm/card%d%s", device->card,
                                                     directory == IN_DEVICE ? "/device" : "");
}

/* NVIDIA's files and NVML cover all of its GPUs, whichever the process uses. */
static bool would_resume_gpu(const GpuDevice *device)
{
    return g_str_equal(device->driver, "nvidia") ? gpu_driver_has_suspended_device("nvidia")
                                                 : gpu_device_is_asleep(device);
}

static void add_suspended_gap(Gathering *gathering, const char *name)
{
    snapshot_add_gap(gathering->snapshot, name,
                     "the GPU is asleep, and reading this would wake it");
}

static void start_file(Gathering *gathering, size_t index, const GpuDevice *device)
{
    const typeof(*files) *file = &files[index];
    g_autofree char *directory = directory_path(gathering, file->directory, device);
    char *name = file->directory < IN_KFD_PROCESS
                     ? g_strdup_printf("gpu/card%d/%s", device->card, file->name)
                     : g_strconcat("gpu/", file->name, nullptr);
    if (g_hash_table_contains(gathering->names, name) || !directory) {
        g_free(name);
        return;
    }
    g_hash_table_add(gathering->names, name);
    g_autofree char *pattern = g_strconcat(directory, "/", file->pattern ?: file->name, nullptr);
    glob_t found;
    if (file->flags & ROOT_ONLY && gathering->reader != 0)
        snapshot_add_gap(gathering->snapshot, "driver state that covers other users",
                         "only root's dumps hold it; use 'sudo hangwatch dump'");
    else if (file->flags & WAKES && would_resume_gpu(device))
        add_suspended_gap(gathering, name);
    else if (glob(pattern, GLOB_BRACE, nullptr, &found) == 0) {
        collectors_read(gathering->collectors, name, found.gl_pathv);
        globfree(&found);
    } else if (file->directory == IN_DEBUGFS && !file->driver && g_str_equal(file->name, "name"))
        snapshot_add_gap(gathering->snapshot, "the driver's debugfs files", "%s",
                         geteuid() ? "needs root" : "debugfs is not mounted, or is locked down");
}

static bool uses_nvidia(const ClientTraits *traits)
{
    FOR_EACH_VALUE(GpuDevice, device, traits->devices)
        if (g_str_equal(device->driver, "nvidia"))
            return true;
    return g_ptr_array_find_with_equal_func(traits->apis, "CUDA", g_str_equal, nullptr);
}

static void start_nvml(Gathering *gathering)
{
    if (gpu_driver_has_suspended_device("nvidia")) {
        add_suspended_gap(gathering, NVML_FILE);
        return;
    }
    g_autofree char *program = helper_path("helpers/query", "hangwatch-query");
    g_autofree char *pid = g_strdup_printf("%d", gathering->subject->pid);
    collectors_run(gathering->collectors, NVML_FILE, (char *[]){program, "NVML", pid, nullptr});
}

/* What the reader may know of the kernel log. Its events follow it, and then its text. */
typedef struct {
    bool is_readable;
    char fault[sizeof((GpuEvent){}.meaning)];
    guint event_count;
} LogExcerpt;

/* Records the event of `entry` if it is on one of the subject's devices. Returns whether the reader
 * may see its text: a user sees only events, and none that identifies another process. */
static bool record_log_entry(const Gathering *gathering, const GpuLogEntry *entry,
                             LogExcerpt *excerpt, GArray *events)
{
    const GpuEvent *event = &entry->event;
    bool is_root = gathering->reader == 0;
    if (entry->is_event && g_str_equal(event->driver, "nvidia"))
        gpu_load_nvidia_minors(NVIDIA_MINOR_TIMEOUT_SECONDS);
    if (!entry->is_event || !gpu_event_matches_devices(event, gathering->subject->traits->devices))
        return is_root;
    bool names_subject = event->pid && process_find_thread(gathering->subject, event->pid) &&
                         kernel_shares_pid_namespace();
    if (names_subject && event->is_hang && monotonic_seconds() - entry->time < FAULT_SECONDS)
        g_strlcpy(excerpt->fault, event->meaning, sizeof(excerpt->fault));
    LoggedEvent logged = {.time = entry->time, .event = *event};
    if (is_root || names_subject || !event->pid)
        g_array_append_val(events, logged);
    return is_root || names_subject || !event->mentions_process;
}

static void make_log_excerpt(const void *gathering, GByteArray *reply)
{
    auto_fd int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(LoggedEvent));
    LogExcerpt excerpt = {.is_readable = fd >= 0};
    GpuLogEntry entry = {};
    for (char *record; (record = kernel_log_read_record(fd)); g_free(record))
        if (gpu_log_parse_record(record, &entry) &&
            record_log_entry(gathering, &entry, &excerpt, events))
            g_ptr_array_add(lines, g_strdup_printf("[%12.6f] %s\n", entry.time, entry.text));
    excerpt.event_count = events->len;
    g_byte_array_append(reply, (const guint8 *)&excerpt, sizeof(excerpt));
    g_byte_array_append(reply, (const guint8 *)events->data, events->len * sizeof(LoggedEvent));
    for (guint i = lines->len - MIN(lines->len, MAX_LOG_LINES); i < lines->len; i++)
        g_byte_array_append(reply, lines->pdata[i], (guint)strlen(lines->pdata[i]));
}

static void read_kernel_log(const Gathering *gathering)
{
    Snapshot *snapshot = gathering->snapshot;
    g_autoptr(GByteArray) reply =
        isolation_call_once(make_log_excerpt, gathering, sizeof(*gathering));
    const LogExcerpt *excerpt = reply ? (const void *)reply->data : nullptr;
    if (!excerpt || !excerpt->is_readable) {
        snapshot_add_gap(snapshot, "the kernel log", excerpt ? "needs root" : "reading it failed");
        return;
    }
    if (*excerpt->fault)
        snapshot->fault = g_intern_string(excerpt->fault);
    g_array_append_vals(snapshot->events, excerpt + 1, excerpt->event_count);
    size_t offset = sizeof(*excerpt) + excerpt->event_count * sizeof(LoggedEvent);
    snapshot_add_file(
        snapshot, "gpu/kernel.log",
        g_string_new_len((char *)reply->data + offset, (gssize)(reply->len - offset)));
}

void driver_state_gather(Snapshot *snapshot, Process *subject, uid_t reader)
{
    const ClientTraits *traits = subject->traits;
    if (subject->is_private || (traits->devices->len == 0 && !uses_nvidia(traits)))
        return;
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    Gathering gathering = {snapshot, subject, reader, collectors_new(), names};
    FOR_EACH_VALUE(GpuDevice, device, traits->devices)
        for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
            if (files[i].driver ? g_str_equal(files[i].driver, device->driver) : device->card >= 0)
                start_file(&gathering, i, device);
    if (uses_nvidia(traits))
        start_nvml(&gathering);
    read_kernel_log(&gathering);
    fences_list_pending(subject);
    collectors_finish(gathering.collectors, snapshot, COLLECTION_SECONDS);
}
