#include "daemon/incident/killing.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "daemon/incident/supervisor.h"
#include "daemon/incident/tree-progress.h"
#include "daemon/runner.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/procfs/proc.h"

/* A kill rests on no summary that is older than this. */
static constexpr double MAX_DIAGNOSIS_AGE_SECONDS = 1;

/* A process that may be killed, for as long as it or its tree has a reported incident. */
typedef struct {
    pid_t pid;
    uint64_t start_ticks;
    double reported_at;
    double needed_at;
    TreeProgress progress;
    bool is_killed;
} KillCandidate;

static void free_candidate(void *candidate)
{
    tree_progress_clear(&((KillCandidate *)candidate)->progress);
    g_free(candidate);
}

GHashTable *killing_new_table(void)
{
    return g_hash_table_new_full(nullptr, nullptr, nullptr, free_candidate);
}

/* The pid that the incident could lead to killing; else 0. */
static pid_t get_pid_to_kill(const Incident *incident)
{
    const Daemon *daemon = incident->daemon;
    /* The machine's config is not meant for the private daemon of `run`. */
    if (daemon->runner >= 0)
        return daemon->command_to_kill;
    return config_thresholds(daemon->process_table.config, incident->stat.comm)->kill
               ? incident->pid
               : 0;
}

static GPtrArray *list_tree(Daemon *daemon, MonitoredProcess *root)
{
    /* These include the command's orphans. */
    if (daemon->runner >= 0)
        return process_table_list_clients(&daemon->process_table);
    GPtrArray *tree = g_ptr_array_new();
    g_autoptr(GArray) pids = proc_descendants(root->pid, getpid());
    g_ptr_array_add(tree, root);
    FOR_EACH_VALUE(pid_t, pid, pids) {
        MonitoredProcess *process = process_table_add(&daemon->process_table, *pid, REASON_PEER);
        if (process)
            g_ptr_array_add(tree, process);
    }
    return tree;
}

/* Asks for a new capture if the last one is older than `time`. */
static bool has_diagnosis_since(MonitoredProcess *process, double time)
{
    bool is_recent = supervisor_get_diagnosis_time(process) >= time;
    if (!is_recent)
        supervisor_request_capture(process);
    return is_recent;
}

static bool is_on_chain(const DiagnosisSummary *diagnosis, pid_t pid)
{
    for (size_t i = 0; i < diagnosis->other_count; i++)
        if (diagnosis->others[i] == pid)
            return true;
    return false;
}

/* A watchdog outside the chain could end one of its members, and so free the rest. */
static bool could_unrelated_process_act(const MonitoredProcess *root, const GPtrArray *tree)
{
    if (monitored_process_is_display_server(root))
        return false;
    FOR_EACH(MonitoredProcess, process, tree)
        if (process != root && !is_on_chain(supervisor_get_diagnosis(root), process->pid) &&
            !process_waits_without_timeout(process))
            return true;
    return false;
}

static bool are_hangs_current(const Daemon *daemon, const KillCandidate *candidate, double time)
{
    g_autoptr(GPtrArray) clients = process_table_list_clients(&daemon->process_table);
    bool has_hang = false;
    bool are_recent = true;
    FOR_EACH(MonitoredProcess, client, clients) {
        const Incident *incident = supervisor_get_incident(client);
        if (!incident || get_pid_to_kill(incident) != candidate->pid)
            continue;
        Standstill standstill = supervisor_get_diagnosis(client)->standstill;
        if (standstill == STANDSTILL_EXCUSED)
            return false;
        has_hang = has_hang || standstill != STANDSTILL_NONE;
        are_recent &= has_diagnosis_since(client, time);
    }
    return has_hang && are_recent;
}

/* NULL if it is not to be killed yet. */
static char *find_reason_to_kill(Daemon *daemon, KillCandidate *candidate, MonitoredProcess *root,
                                 double now)
{
    g_autoptr(GPtrArray) tree = list_tree(daemon, root);
    double timeout = config_thresholds(daemon->process_table.config, root->comm)
                         ->timeouts[TIMEOUT_CLASS_LONG_WAIT];
    tree_progress_update(&candidate->progress, tree, now);
    /* Time that the user keeps it stopped is not time hung. */
    if (supervisor_get_diagnosis(root)->kind == VERDICT_STOPPED)
        candidate->progress.progress_at = now;

    /* The command may only wait for the hung process, and its last capture may be from before. */
    bool is_proven =
        has_diagnosis_since(root, candidate->reported_at - MAX_DIAGNOSIS_AGE_SECONDS) &&
        supervisor_get_diagnosis(root)->standstill == STANDSTILL_PROVEN;
    if (is_proven && !could_unrelated_process_act(root, tree))
        return has_diagnosis_since(root, now - MAX_DIAGNOSIS_AGE_SECONDS)
                   ? g_strdup("it can never continue")
                   : nullptr;

    double due = candidate->progress.progress_at + timeout;
    if (now < due || !are_hangs_current(daemon, candidate, due))
        return nullptr;
    g_autofree char *duration = text_duration(now - candidate->progress.progress_at);
    return g_strdup_printf("none of its processes has made progress for %s", duration);
}

static void kill_process(const MonitoredProcess *process, const char *reason)
{
    /* Opened first, it cannot be a later process's. */
    auto_fd int pidfd = pidfd_open(process->pid, 0);
    if (!proc_is_alive(process->pid, process->start_ticks))
        return;
    bool is_killed = pidfd_send_signal(pidfd, SIGKILL, nullptr, 0) == 0;
    complain("%s %s (pid %d), as the config asks: %s", is_killed ? "killed" : "could not kill",
             process->name, process->pid, reason);
}

/* Returns whether the candidate is to be dropped. */
static gboolean review_candidate(void *, void *item, void *data)
{
    Daemon *daemon = data;
    KillCandidate *candidate = item;
    double now = daemon->kills_reviewed_at;
    MonitoredProcess *root = process_table_add(&daemon->process_table, candidate->pid, REASON_PEER);
    if (candidate->needed_at != now || !root || root->start_ticks != candidate->start_ticks)
        return TRUE;
    g_autofree char *reason =
        candidate->is_killed ? nullptr : find_reason_to_kill(daemon, candidate, root, now);
    if (reason && daemon->runner >= 0)
        runner_send_kill(daemon, reason);
    else if (reason)
        kill_process(root, reason);
    candidate->is_killed = candidate->is_killed || reason;
    return FALSE;
}

static void add_candidate(void *, void *item, void *)
{
    const Incident *incident = item;
    Daemon *daemon = incident->daemon;
    pid_t pid = incident->reported_at > 0 ? get_pid_to_kill(incident) : 0;
    KillCandidate *candidate = g_hash_table_lookup(daemon->kill_candidates, GINT_TO_POINTER(pid));
    ProcStat stat = incident->stat;
    if (!candidate && pid && (pid == incident->pid || proc_read_stat(pid, &stat))) {
        candidate = g_new(KillCandidate, 1);
        *candidate = (KillCandidate){.pid = pid, .start_ticks = stat.start_ticks};
        g_hash_table_insert(daemon->kill_candidates, GINT_TO_POINTER(pid), candidate);
    }
    if (candidate) {
        candidate->reported_at = MAX(candidate->reported_at, incident->reported_at);
        candidate->needed_at = daemon->kills_reviewed_at;
    }
}

void killing_review_candidates(Daemon *daemon, double now)
{
    daemon->kills_reviewed_at = now;
    g_hash_table_foreach(daemon->incidents, add_candidate, nullptr);
    g_hash_table_foreach_remove(daemon->kill_candidates, review_candidate, daemon);
}
