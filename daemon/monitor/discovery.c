#include "daemon/monitor/discovery.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/gpu/client-traits.h"
#include "lib/gpu/use.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/proc.h"

enum {
    MAX_PIDS_TRIED = 256, /* Past this, listing /proc is cheaper. */
};

static constexpr double LISTING_SECONDS = 30;
static constexpr double POOL_GROWTH_SECONDS = 0.05;
static constexpr double IDLE_POLL_SECONDS = 0.7;
/* Looking for newly opened devices may take this share of a core for each busy process. */
static constexpr double INSPECTION_SHARE = 0.0002;

typedef struct {
    uint64_t generation;
    uint64_t start_ticks;
    uint64_t identified_cpu_ns; /* Its CPU time when `start_ticks` was last compared. */
    bool is_ours;               /* A worker, or a worker's child. */
    bool is_excluded;
    bool is_being_inspected;
    bool has_run;
    bool is_starting; /* It has loaded code, and has not been inspected at rest since. */
    uint64_t cpu_ns;
    uint64_t mapped_pages, code_kilobytes;
    double next_poll, next_inspection;
} KnownProcess;

struct Discovery {
    pid_t under;
    GHashTable *known; /* Pid to Known. */
    pid_t last_pid;
    pid_t tried_pid; /* Those up to this one have been tried twice. */
    double now;
    double next_listing;
    GThreadPool *inspectors;
    GAsyncQueue *finished;
    unsigned pending_count;
    int running_count; /* Inspections that occupy a thread. */
    uint64_t last_generation;
    int fd;
};

static GArray *find_epolls(const GArray *descriptors)
{
    GArray *epolls = g_array_new(FALSE, FALSE, sizeof(int));
    FOR_EACH_VALUE(Descriptor, file, descriptors)
        if (descriptor_is_anonymous(file, "[eventpoll]"))
            g_array_append_val(epolls, file->fd);
    return epolls;
}

static void publish_result(Discovery *discovery, Inspection *inspection)
{
    g_async_queue_push(discovery->finished, inspection);
    (void)eventfd_write(discovery->fd, 1);
}

static void read_gpu_use(Discovery *discovery, Inspection *inspection, pid_t tid,
                         const GArray *descriptors)
{
    g_autoptr(GArray) devices = g_array_ref(inspection->traits->devices);
    Inspection *partial = g_memdup2(inspection, sizeof(*inspection));
    partial->is_partial = true;
    inspection->traits = nullptr;
    inspection->epolls = nullptr;
    publish_result(discovery, partial);
    inspection->gpu_use = g_new(GpuUse, 1);
    gpu_use_read(inspection->gpu_use, tid, descriptors, devices);
}

static void inspect_process(void *item, void *data)
{
    Inspection *inspection = item;
    Discovery *discovery = data;
    g_atomic_int_inc(&discovery->running_count);
    inspection->cost = -thread_cpu_seconds();
    pid_t tid = proc_live_thread(inspection->pid);
    /* First, so that a child that has run another program is not given its parent's traits. */
    if (tid && proc_read_stat(inspection->pid, &inspection->stat)) {
        g_autoptr(Maps) maps = maps_read(tid);
        g_autoptr(GArray) descriptors = descriptors_read(tid);
        inspection->traits = client_traits_read(tid, maps, descriptors);
        inspection->epolls =
            inspection->traits->display == DISPLAY_X ? find_epolls(descriptors) : nullptr;
        if (inspection->traits->devices->len > 0)
            read_gpu_use(discovery, inspection, tid, descriptors);
    }
    inspection->cost += thread_cpu_seconds();
    g_atomic_int_add(&discovery->running_count, -1);
    publish_result(discovery, inspection);
}

void inspection_free(Inspection *inspection)
{
    if (!inspection)
        return;
    client_traits_free(inspection->traits);
    g_clear_pointer(&inspection->epolls, g_array_unref);
    g_free(inspection->gpu_use);
    g_free(inspection);
}

Discovery *discovery_new(pid_t under)
{
    Discovery *discovery = g_new0(Discovery, 1);
    discovery->under = under;
    discovery->known = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    discovery->finished = g_async_queue_new();
    discovery->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    discovery->inspectors = g_thread_pool_new(inspect_process, discovery, 1, FALSE, nullptr);
    return discovery;
}

void discovery_free(Discovery *discovery)
{
    for (Inspection *inspection; (inspection = discovery_next(discovery, 0.2));)
        inspection_free(inspection);
    /* A stuck inspector still needs the rest. */
    if (discovery->pending_count > 0)
        return;
    g_thread_pool_free(discovery->inspectors, TRUE, TRUE);
    g_async_queue_unref(discovery->finished);
    g_hash_table_unref(discovery->known);
    close(discovery->fd);
    g_free(discovery);
}

bool discovery_covers(const Discovery *discovery, pid_t pid)
{
    return pid != getpid() && (!discovery->under || proc_is_descendant(pid, discovery->under));
}

int discovery_get_fd(const Discovery *discovery)
{
    return discovery->fd;
}

/* Makes the entry for `pid` describe the process that has that pid now, if any does. */
static void identify_process(Discovery *discovery, pid_t pid)
{
    KnownProcess *known = g_hash_table_lookup(discovery->known, GINT_TO_POINTER(pid));
    uint64_t cpu_ns;
    ProcStat stat;
    /* Only a process has a CPU clock that others can read; a thread does not. */
    bool exists = proc_cpu_time(pid, &cpu_ns);
    /* The clock is far cheaper to read than the start time. */
    if (exists && known && cpu_ns > 0 && cpu_ns == known->identified_cpu_ns)
        return;
    if (!exists || !proc_read_stat(pid, &stat)) {
        g_hash_table_remove(discovery->known, GINT_TO_POINTER(pid));
        return;
    }
    if (known && known->start_ticks == stat.start_ticks) {
        known->identified_cpu_ns = cpu_ns;
        return;
    }
    known = g_new(KnownProcess, 1);
    *known =
        (KnownProcess){++discovery->last_generation, stat.start_ticks, cpu_ns, .has_run = true};
    const KnownProcess *parent =
        g_hash_table_lookup(discovery->known, GINT_TO_POINTER(stat.parent));
    known->is_ours = stat.parent == getpid() || (parent && parent->is_ours);
    known->is_excluded =
        stat.is_kernel_thread || known->is_ours || !discovery_covers(discovery, pid);
    g_hash_table_replace(discovery->known, GINT_TO_POINTER(pid), known);
}

static void list_processes(Discovery *discovery)
{
    g_autoptr(GArray) pids = read_numbered_entries("/proc");
    g_autoptr(GHashTable) before = discovery->known;
    discovery->known = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    FOR_EACH_VALUE(pid_t, pid, pids) {
        void *known = nullptr;
        if (g_hash_table_steal_extended(before, GINT_TO_POINTER(*pid), nullptr, &known))
            g_hash_table_insert(discovery->known, GINT_TO_POINTER(*pid), known);
        identify_process(discovery, *pid);
    }
}

static void find_new_processes(Discovery *discovery, double now)
{
    g_autofree char *load = read_file("/proc/loadavg");
    const char *field = load ? strrchr(load, ' ') : nullptr;
    pid_t last_pid = field ? (pid_t)strtol(field, nullptr, 10) : 0;
    pid_t count = last_pid - discovery->last_pid;
    if (now >= discovery->next_listing || last_pid == 0 || count < 0 || count > MAX_PIDS_TRIED) {
        list_processes(discovery);
        discovery->next_listing = now + LISTING_SECONDS;
    } else {
        /* A pid is given out before its process appears, so each is tried at two polls. */
        for (pid_t pid = discovery->tried_pid + 1; pid <= last_pid; pid++)
            identify_process(discovery, pid);
    }
    discovery->tried_pid =
        count >= 0 && count <= MAX_PIDS_TRIED ? discovery->last_pid : MAX(last_pid - 16, 0);
    discovery->last_pid = last_pid;
}

/* All that is mapped, less what is data. */
static uint64_t read_mapped_pages(pid_t pid)
{
    g_autofree char *text = read_file("/proc/%d/statm", pid);
    char *cursor = text;
    uint64_t fields[6] = {};
    for (size_t i = 0; cursor && i < G_N_ELEMENTS(fields); i++)
        fields[i] = strtoull(cursor, &cursor, 10);
    return fields[0] - fields[5];
}

/* The first figure is cheaper to read, but a desktop program's shared buffers keep changing it. */
static bool has_loaded_code(KnownProcess *known, pid_t pid)
{
    uint64_t mapped_pages = read_mapped_pages(pid);
    if (mapped_pages == known->mapped_pages)
        return false;
    g_autofree char *status = read_file("/proc/%d/status", pid);
    uint64_t kilobytes =
        proc_field_number(status, "VmExe", 10) + proc_field_number(status, "VmLib", 10);
    bool has_changed = kilobytes != known->code_kilobytes;
    known->mapped_pages = mapped_pages;
    known->code_kilobytes = kilobytes;
    return has_changed;
}

/* Returns whether the process is gone. */
static gboolean poll_process(void *key, void *value, void *data)
{
    Discovery *discovery = data;
    KnownProcess *known = value;
    pid_t pid = GPOINTER_TO_INT(key);
    double now = discovery->now;
    uint64_t cpu_ns;
    if (known->is_excluded || known->is_being_inspected || now < known->next_poll)
        return FALSE;
    if (!proc_cpu_time(pid, &cpu_ns))
        return TRUE;
    bool is_active = cpu_ns != known->cpu_ns;
    known->cpu_ns = cpu_ns;
    known->has_run = known->has_run || is_active;
    known->next_poll = is_active ? now : now + IDLE_POLL_SECONDS;
    bool has_new_code = is_active && has_loaded_code(known, pid);
    /* Devices are opened soon after code is loaded, so the end of a start gets an inspection too.
     */
    bool has_settled = known->is_starting && !is_active;
    if (!known->has_run || (!has_new_code && !has_settled && now < known->next_inspection))
        return FALSE;

    known->is_starting = has_new_code || (known->is_starting && is_active);
    known->has_run = false;
    known->is_being_inspected = true;
    Inspection *inspection = g_new0(Inspection, 1);
    inspection->pid = pid;
    inspection->generation = known->generation;
    discovery->pending_count++;
    g_thread_pool_push(discovery->inspectors, inspection, nullptr);
    return FALSE;
}

/* Inspections that still run may be blocked permanently, so the pool always has threads besides
 * them. A process has one inspection at a time, which bounds the thread count. */
static void resize_pool(Discovery *discovery)
{
    g_thread_pool_set_max_threads(discovery->inspectors,
                                  2 * g_atomic_int_get(&discovery->running_count) + 1, nullptr);
}

void discovery_poll(Discovery *discovery, double now)
{
    resize_pool(discovery);
    discovery->now = now;
    find_new_processes(discovery, now);
    g_hash_table_foreach_remove(discovery->known, poll_process, discovery);
}

static Inspection *wait_for_result(Discovery *discovery, double timeout_seconds)
{
    for (double remaining = timeout_seconds; discovery->pending_count > 0; resize_pool(discovery)) {
        double step = MIN(remaining, POOL_GROWTH_SECONDS);
        Inspection *inspection =
            g_async_queue_timeout_pop(discovery->finished, (guint64)(step * G_USEC_PER_SEC));
        remaining -= step;
        if (inspection || remaining <= 0)
            return inspection;
    }
    return nullptr;
}

Inspection *discovery_next(Discovery *discovery, double seconds)
{
    eventfd_t count;
    (void)eventfd_read(discovery->fd, &count);
    for (Inspection *inspection; (inspection = wait_for_result(discovery, seconds));) {
        KnownProcess *known =
            g_hash_table_lookup(discovery->known, GINT_TO_POINTER(inspection->pid));
        discovery->pending_count -= !inspection->is_partial;
        /* A late result must not be attributed to the next process with that pid. */
        if (!known || known->generation != inspection->generation) {
            inspection_free(inspection);
            continue;
        }
        known->is_being_inspected = inspection->is_partial;
        known->next_inspection =
            discovery->now + CLAMP(inspection->cost / INSPECTION_SHARE, 0.5, LISTING_SECONDS);
        return inspection;
    }
    return nullptr;
}
