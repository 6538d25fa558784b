#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cli/run/exit-report.h"
#include "cli/run/final-report.h"
#include "cli/run/launch.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/ipc/channel.h"

static constexpr int MIN_SCAN_INTERVAL_MS = 10;
static constexpr int MAX_SCAN_INTERVAL_MS = 1000;
/* A command that outlives TERM for this long may get KILL next, and we with it. */
static constexpr double TERM_REPORT_SECONDS = 1;

typedef struct {
    Session session;
    ExitReport *exit_report;
    double timeout_seconds; /* INFINITY for none. */
    bool has_timed_out;
    sigset_t received;
    GArray *last_pids;
    GString *term_report; /* Where the command was at the first TERM, until that is printed. */
    double term_report_due;
} Run;

static const char *get_command_name(const Run *run)
{
    return text_basename(*run->session.arguments->command);
}

static void print_term_report(Run *run)
{
    complain("%s got SIGTERM%s", get_command_name(run),
             run->term_report->len ? "; this is where it was:" : " before its stacks were read");
    session_print(g_steal_pointer(&run->term_report), false);
}

static void handle_signal(Run *run)
{
    Session *session = &run->session;
    struct signalfd_siginfo info;
    if (read(session->signals.fd, &info, sizeof(info)) != sizeof(info) || info.ssi_signo == SIGCHLD)
        return;
    int number = (int)info.ssi_signo;
    if (number == SIGTERM && !sigismember(&run->received, SIGTERM)) {
        run->term_report = final_report_get_stacks(session, run->last_pids);
        run->term_report_due = monotonic_seconds() + TERM_REPORT_SECONDS;
    }
    sigaddset(&run->received, number);
    if (!signals_has_reached(&session->signals, &info, session->command))
        (void)kill(session->command, number);
}

static void scan_processes(Run *run)
{
    g_autoptr(GArray) pids = session_list_processes(&run->session);
    exit_report_record_processes(run->exit_report, run->session.command, pids);
    g_clear_pointer(&run->last_pids, g_array_unref);
    run->last_pids = g_steal_pointer(&pids);
}

static void supervise(Run *run)
{
    Session *session = &run->session;
    double deadline = monotonic_seconds() + run->timeout_seconds;
    int interval_ms = MIN_SCAN_INTERVAL_MS;
    scan_processes(run);
    while (!session->has_ended && !session->kill_reason && !run->has_timed_out) {
        struct pollfd sources[] = {
            {.fd = session->signals.fd, .events = POLLIN},
            {.fd = session->channel, .events = POLLIN},
            {.fd = exit_report_get_socket(run->exit_report), .events = POLLIN}};
        double remaining_ms = ceil(1000 * (deadline - monotonic_seconds()));
        if (poll(sources, G_N_ELEMENTS(sources), (int)CLAMP(remaining_ms, 0, interval_ms)) == 0)
            interval_ms = MIN(interval_ms * 3 / 2, MAX_SCAN_INTERVAL_MS);
        if (sources[0].revents)
            handle_signal(run);
        if (sources[1].revents)
            session_receive(session);
        exit_report_receive_agent_states(run->exit_report);
        session_reap(session);
        if (session->has_ended)
            return;
        if (!sources[1].revents)
            scan_processes(run);
        if (run->term_report && monotonic_seconds() >= run->term_report_due)
            print_term_report(run);
        run->has_timed_out = monotonic_seconds() >= deadline;
    }
}

static bool needs_exit_report(const Run *run)
{
    int status = run->session.status;
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return status != 0 && signal != SIGPIPE && !(signal && sigismember(&run->received, signal));
}

static void stop_own_processes(Session *session)
{
    if (session->daemon > 0)
        (void)kill(session->daemon, SIGKILL);
    /* Its workers then count among the processes to end, and it among those to reap. */
    session->daemon = 0;
    signals_stop_monitor(&session->signals);
}

static int end_command(Run *run)
{
    Session *session = &run->session;
    if (run->has_timed_out)
        final_report_print_timeout(session, run->timeout_seconds);
    stop_own_processes(session);
    if (!(run->has_timed_out && session_end_processes(session, SIGTERM)) &&
        !session_end_processes(session, SIGKILL))
        complain("some of its processes are stuck in the kernel, or another user's, and outlive "
                 "SIGKILL");
    g_autofree char *duration = run->has_timed_out ? text_duration(run->timeout_seconds) : nullptr;
    if (duration)
        complain("%s timed out after %s, and has been ended", get_command_name(run), duration);
    else
        complain("%s hung, and has been killed: %s", get_command_name(run), session->kill_reason);
    return EXIT_HUNG;
}

static int finish_run(Run *run)
{
    Session *session = &run->session;
    if (!session->has_ended)
        return end_command(run);
    stop_own_processes(session);
    if (run->term_report && session->status != 0)
        print_term_report(run);
    if (needs_exit_report(run)) {
        bool is_json = session->arguments->json;
        g_autoptr(json_t) json = exit_report_json(run->exit_report, session->arguments->command,
                                                  session->command, session->status);
        session_print(is_json ? json_format(json, true) : exit_report_text(json), is_json);
    }
    return signals_exit_as(session->status);
}

/* Only once the command has started, so that it inherits none of this. */
static void prepare_supervisor(void)
{
    /* A reader that goes away, or a terminal that stops background writers, must not end the watch.
     */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGTTOU, SIG_IGN);
    /* A timeout holds a descriptor for each process. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static int run_command(Run *run)
{
    Session *session = &run->session;
    const Arguments *arguments = session->arguments;
    g_autoptr(GError) error = nullptr;
    signals_start(&session->signals, arguments->command[g_strv_length(arguments->command) - 1]);
    run->exit_report = exit_report_new();
    /* Orphans stay our descendants, and so stay watched and readable. */
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
    int failure = 0;
    session->command =
        launch_command(arguments->command, exit_report_get_socket_name(run->exit_report),
                       &session->signals.original_mask, &failure, &error);
    if (!session->command) {
        complain("%s", error->message);
        signals_stop_monitor(&session->signals);
        return failure;
    }
    prepare_supervisor();
    if (!(session->daemon = launch_daemon(arguments->config, &session->channel, &error)))
        complain("%s", error->message);
    if (arguments->kill)
        channel_send(session->channel, json_pack("{si}", "may_kill", session->command));
    supervise(run);
    return finish_run(run);
}

bool verb_run(const Arguments *arguments, GError **error)
{
    g_autoptr(Config) config = config_load(arguments->config ?: config_default_path(), error);
    if (!config)
        return false;
    /* It lasts until the exit. */
    static Run run;
    run.session = (Session){arguments, .channel = -1,
                            .locations = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
    run.timeout_seconds = arguments->timeout_seconds ?: INFINITY;
    sigemptyset(&run.received);
    exit(run_command(&run));
}
