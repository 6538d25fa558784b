#include "daemon/monitor/driver-threads.h"

#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/procfs/kernel-threads.h"
#include "lib/procfs/proc.h"

static constexpr double POLL_SECONDS = 0.7;

typedef struct {
    uint64_t cpu_ns;
    bool is_held;
    double since;
} Track;

void driver_threads_poll(DriverThreads *threads, double now)
{
    if (now < threads->next_poll)
        return;
    g_autoptr(GHashTable) before = threads->tracks;
    g_autoptr(GArray) pids = kernel_threads_list();
    *threads = (DriverThreads){g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                               .next_poll = now + POLL_SECONDS};
    FOR_EACH_VALUE(pid_t, pid, pids) {
        const Track *earlier =
            before ? g_hash_table_lookup(before, GINT_TO_POINTER(*pid)) : nullptr;
        Track track = {.since = now};
        /* Only one that has run can have changed, and its clock is far cheaper to read. */
        if (!proc_cpu_time(*pid, &track.cpu_ns))
            continue;
        if (earlier && earlier->cpu_ns == track.cpu_ns)
            track = *earlier;
        else
            track.is_held = task_is_held_in_gpu_driver(*pid);
        if (track.is_held && track.since < now) {
            threads->candidate.signature += hash_mix((uint64_t)*pid, track.cpu_ns);
            threads->candidate.since = MAX(threads->candidate.since, track.since);
        }
        g_hash_table_insert(threads->tracks, GINT_TO_POINTER(*pid),
                            g_memdup2(&track, sizeof(track)));
    }
    threads->candidate.locks = threads->candidate.signature;
}

void driver_threads_clear(DriverThreads *threads)
{
    g_clear_pointer(&threads->tracks, g_hash_table_unref);
    *threads = (DriverThreads){};
}
