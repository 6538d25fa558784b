#include "cli/common/members.h"

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/timed-task.h"
#include "lib/procfs/job-info.h"
#include "lib/procfs/proc.h"

static constexpr double ENVIRONMENT_SECONDS = 1;

typedef struct {
    pid_t tid;
    const char *file;
    GStrv strings;
} Reading;

static void run_reading(void *data)
{
    Reading *reading = data;
    reading->strings = proc_read_strings(reading->tid, reading->file);
}

/* NULL if the process's memory map is locked. */
static GStrv read_strings(pid_t tid, const char *file)
{
    Reading *reading = g_new(Reading, 1);
    *reading = (Reading){.tid = tid, .file = file};
    if (!timed_task_run(ENVIRONMENT_SECONDS, run_reading, reading))
        return nullptr;
    g_autofree Reading *finished = reading;
    return finished->strings;
}

static bool is_worth_dumping(pid_t pid)
{
    ProcStat stat;
    return pid != getpid() && proc_live_thread(pid) && proc_read_stat(pid, &stat) &&
           !stat.is_kernel_thread && !g_str_equal(stat.name, "hangwatch-captu");
}

/* Several slurmd may share a machine, and srun then starts one of us for each. */
static bool is_on_our_node(const json_t *job_info)
{
    const char *ours = g_getenv("SLURMD_NODENAME");
    return !ours || g_str_equal(ours, json_get_text(job_info, "slurm_node", ours));
}

/* Maps each SLUID to its job id, from the titles of the slurmstepd processes among `pids`. */
static GHashTable *map_sluids_to_jobs(const GArray *pids)
{
    GHashTable *jobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    FOR_EACH_VALUE(pid_t, pid, pids) {
        g_autofree char *cgroups = read_file("/proc/%d/cgroup", *pid);
        g_autofree char *sluid =
            cgroups && strstr(cgroups, "/slurm\n") ? job_info_find_sluid(cgroups) : nullptr;
        g_auto(GStrv) arguments = sluid ? read_strings(*pid, "cmdline") : nullptr;
        char *job = arguments ? job_info_parse_stepd_job(cgroups, arguments[0]) : nullptr;
        if (job)
            g_hash_table_insert(jobs, g_steal_pointer(&sluid), job);
    }
    return jobs;
}

static bool is_in_job(pid_t pid, const char *id, GHashTable *jobs_by_sluid)
{
    pid_t tid = proc_live_thread(pid);
    g_autofree char *cgroups = read_file("/proc/%d/cgroup", tid);
    g_auto(GStrv) environment = read_strings(tid, "environ");
    g_autoptr(json_t) job_info = job_info_new(environment, cgroups);
    g_autofree char *sluid = job_info_find_sluid(cgroups);
    const char *job = sluid ? g_hash_table_lookup(jobs_by_sluid, sluid) : nullptr;
    if (job)
        json_object_set_new(job_info, "slurm_job", json_string(job));
    if (!environment && !json_object_get(job_info, "slurm_job"))
        complain("cannot tell the job of pid %d, whose memory map is locked; dump it by its pid",
                 pid);
    return job_info_is_in_slurm_job(job_info, id) && is_on_our_node(job_info);
}

static bool is_readable(pid_t pid)
{
    return geteuid() == 0 || proc_owner(pid) == geteuid();
}

GArray *members_of_slurm_job(const char *id, GError **error)
{
    g_autoptr(GArray) everyone = read_numbered_entries("/proc");
    g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GHashTable) jobs_by_sluid = map_sluids_to_jobs(everyone);
    FOR_EACH_VALUE(pid_t, pid, everyone)
        if (is_worth_dumping(*pid) && is_readable(*pid) && is_in_job(*pid, id, jobs_by_sluid))
            g_array_append_val(members, *pid);
    if (members->len > 0)
        return g_steal_pointer(&members);
    fail(error, "no process of Slurm job %s runs on %s%s; 'squeue -j %s' lists its nodes", id,
         g_getenv("SLURMD_NODENAME") ?: g_get_host_name(), geteuid() ? " as you" : "", id);
    return nullptr;
}

GArray *members_of_tree(pid_t root)
{
    g_autoptr(GArray) descendants = proc_descendants(root, getpid());
    GArray *members = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_array_append_val(members, root);
    FOR_EACH_VALUE(pid_t, pid, descendants)
        if (is_worth_dumping(*pid))
            g_array_append_val(members, *pid);
    return members;
}
