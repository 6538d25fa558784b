#include "daemon/monitor/monitored-process.h"

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/procfs/proc.h"

/* Reading a process may take this share of a core, however many threads it has. */
static constexpr double READING_SHARE = 0.02;

static void update_names(MonitoredProcess *monitored)
{
    const Redactor *redactor =
        title_reader_poll(&monitored->title_reader, monitored->pid, monitored->comm);
    monitored->is_title_pending = !redactor && title_reader_has_thread(monitored->title_reader);
    g_strlcpy(monitored->name, monitored->comm, sizeof(monitored->name));
    redact_title_prefix(monitored->pid, redactor, monitored->name);
    const GArray *threads = detector_get_threads(monitored->detector);
    FOR_EACH_VALUE(ThreadState, thread, threads)
        if (g_str_equal(thread->name, monitored->comm))
            g_strlcpy(thread->name, monitored->name, sizeof(thread->name));
        else
            proc_redact_name(monitored->pid, redactor, thread->name);
}

MonitoredProcess *monitored_process_new(pid_t pid, const ProcStat *stat, Reason reason)
{
    MonitoredProcess *monitored = g_new0(MonitoredProcess, 1);
    monitored->pid = pid;
    monitored->start_ticks = stat->start_ticks;
    monitored->reason = reason;
    monitored->detector = detector_new();
    g_strlcpy(monitored->comm, stat->comm, sizeof(monitored->comm));
    update_names(monitored);
    return monitored;
}

void monitored_process_free(MonitoredProcess *monitored, Tracing *tracing)
{
    tracing_hold(tracing, &monitored->serving.holds_tracing, false);
    client_traits_free(monitored->traits);
    g_clear_pointer(&monitored->epolls, g_array_unref);
    g_free(monitored->gpu_use[0]);
    g_free(monitored->gpu_use[1]);
    title_reader_free(monitored->title_reader);
    detector_free(monitored->detector);
    g_free(monitored);
}

bool monitored_process_is_display_server(const MonitoredProcess *monitored)
{
    return monitored->traits && monitored->traits->display != DISPLAY_NONE;
}

static void note_main_thread(MonitoredProcess *monitored, Tracing *tracing, const Config *config,
                             const ThreadState *main, double now)
{
    const Thresholds *thresholds = config_thresholds(config, monitored->comm);
    if (monitored_process_is_display_server(monitored) && !thresholds->ignore)
        serving_update(&monitored->serving, tracing, main, now,
                       thresholds->timeouts[TIMEOUT_CLASS_DISPLAY_SERVER]);
}

void monitored_process_check_serving(MonitoredProcess *monitored, Tracing *tracing,
                                     const Config *config, double now)
{
    ThreadState main;
    if (probes_read_thread(tracing->probes, monitored->pid, monitored->pid, &main, nullptr))
        note_main_thread(monitored, tracing, config, &main, now);
}

static bool read_threads(MonitoredProcess *monitored, Tracing *tracing, double now, GError **error)
{
    double cost = -thread_cpu_seconds();
    GArray *threads = probes_read_threads(tracing->probes, monitored->pid, error);
    if (!threads)
        return false;
    const ThreadState *main = &g_array_index(threads, ThreadState, 0);
    if (threads->len == 1 && thread_has_exited(main)) {
        g_array_unref(threads);
        return fail_exited(error, monitored->pid);
    }
    g_strlcpy(monitored->comm, main->name, sizeof(monitored->comm));
    history_add(&monitored->history, tracing, now, detector_get_threads(monitored->detector),
                threads);
    detector_update(monitored->detector, threads, now);
    update_names(monitored);
    if (monitored->epolls)
        serving_check_grab(&monitored->serving, monitored->pid, monitored->epolls, now);
    monitored->next_reading = now + (cost + thread_cpu_seconds()) / READING_SHARE;
    return true;
}

bool monitored_process_sample(MonitoredProcess *monitored, Tracing *tracing, const Config *config,
                              double now)
{
    uint64_t cpu_ns;
    if (!proc_cpu_time(monitored->pid, &cpu_ns))
        return false;
    if (cpu_ns == monitored->cpu_ns && detector_is_idle(monitored->detector) &&
        !monitored->is_title_pending) {
        history_add(&monitored->history, tracing, now, nullptr, nullptr);
        detector_note_idle(monitored->detector, now);
    } else if (now >= monitored->next_reading) {
        /* Less CPU time than before means another process with the same pid. */
        if (cpu_ns < monitored->cpu_ns)
            return false;
        g_autoptr(GError) error = nullptr;
        bool is_read = read_threads(monitored, tracing, now, &error);
        if (!is_read && !error_is_exit(error) && !monitored->is_unreadable)
            complain("cannot read %s (pid %d): %s", monitored->name, monitored->pid,
                     error->message);
        monitored->is_unreadable = !is_read;
        if (!is_read)
            return !error_is_exit(error);
        monitored->cpu_ns = cpu_ns;
    } else {
        return true;
    }
    note_main_thread(monitored, tracing, config,
                     &g_array_index(detector_get_threads(monitored->detector), ThreadState, 0),
                     now);
    return true;
}

HangCandidate monitored_process_get_candidate(const MonitoredProcess *monitored, double now,
                                              double settle)
{
    const Serving *serving = &monitored->serving;
    HangCandidate candidate = detector_get_candidate(monitored->detector, now, settle);
    if (monitored->driver_candidate.signature)
        return monitored->driver_candidate;
    if (serving->muted && now - serving->muted_since >= settle)
        return (HangCandidate){serving->muted, candidate.locks, .since = serving->muted_since};
    /* While a server serves, only its lock waits and its other threads matter: one may render. */
    bool is_serving = serving->has_served && now - serving->served_at < settle &&
                      !thread_is_stopped(&serving->main);
    return is_serving && !candidate.locks
               ? detector_get_worker_candidate(monitored->detector, now, settle)
               : candidate;
}
