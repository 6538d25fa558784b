/* hangwatchd: finds GPU clients, notices when one hangs, and has it captured. */
#include <fcntl.h>
#include <inttypes.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "daemon/incident/timeline.h"
#include "daemon/journal.h"
#include "daemon/loop.h"
#include "daemon/metrics.h"
#include "daemon/monitor/user-names.h"
#include "daemon/status-json.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/procfs/access.h"
#include "lib/procfs/proc.h"
#include "report/store.h"

static constexpr int RATE_SAMPLE_US = 100000;
static constexpr int NICENESS = -5;
static constexpr double ANCESTOR_TIMEOUT_SECONDS = 0.1;
static constexpr double USER_NAME_TIMEOUT_SECONDS = 1;

typedef struct {
    char *config;
    int under;
    int describe;
    int runner;
    gboolean try_probes;
    gboolean version;
} Options;

static bool parse_options(Options *options, int argc, char **argv, GError **error)
{
    const GOptionEntry entries[] = {
        {"config", 'c', 0, G_OPTION_ARG_FILENAME, &options->config,
         "Read FILE instead of " DEFAULT_CONFIG, "FILE"},
        {"under", 0, 0, G_OPTION_ARG_INT, &options->under, "Watch only the descendants of PID",
         "PID"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &options->version, "Print the version", nullptr},
        /* How `hangwatch status` gets its answer when no daemon runs. */
        {"describe", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &options->describe, nullptr,
         nullptr},
        /* For `hangwatch run` and `hangwatch doctor`. */
        {"runner", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_INT, &options->runner, nullptr, nullptr},
        {"try-probes", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_NONE, &options->try_probes, nullptr,
         nullptr},
        G_OPTION_ENTRY_NULL,
    };
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    g_option_context_set_summary(
        context, "Watches GPU clients, and saves a bundle for each one that hangs.\n"
                 "Bundles go to $HANGWATCH_STORE, or " SYSTEM_STORE ".");
    g_option_context_add_main_entries(context, entries, nullptr);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (argc > 1)
        return fail(error, "unexpected argument '%s'", argv[1]);
    return options->under == -1 || options->under > 0 || fail(error, "--under needs a pid");
}

static void describe_once(Daemon *daemon, pid_t pid)
{
    ProcessTable *process_table = &daemon->process_table;
    bool is_tracing = false;
    tracing_hold(&process_table->tracing, &is_tracing, true);
    discovery_poll(process_table->discovery, monotonic_seconds());
    process_table_admit(process_table, 0.5);
    if (g_hash_table_size(process_table->by_pid) > 0)
        g_usleep(RATE_SAMPLE_US);
    process_table_sample(process_table, monotonic_seconds());
    user_names_drain(USER_NAME_TIMEOUT_SECONDS);
    g_auto(DaemonStatus) status = status_collect(daemon, pid, &(Caller){.user = geteuid()});
    g_autoptr(GString) text = status_format_json(&status);
    (void)fputs(text->str, stdout);
    (void)fflush(stdout);
    tracing_hold(&process_table->tracing, &is_tracing, false);
}

/* Before any thread or pool is created, so that all threads inherit these settings. */
static void prepare_process(void)
{
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &stop_signals, nullptr);
    (void)signal(SIGPIPE, SIG_IGN);
    /* It is needed most when spinning threads fill the machine. Only root may; workers inherit it.
     */
    (void)setpriority(PRIO_PROCESS, 0, MIN(getpriority(PRIO_PROCESS, 0), NICENESS));
    access_set_timeout(ANCESTOR_TIMEOUT_SECONDS);
    journal_buffer_stderr();
}

static bool serve(Daemon *daemon, GError **error)
{
    if (daemon->under && !proc_live_thread(daemon->under))
        return fail(error, "--under: no process has pid %d", daemon->under);
    if (daemon->probes_failure)
        complain("%s; watching through /proc", daemon->probes_failure);
    return store_create(daemon->store, error) && metrics_start(daemon, error) &&
           loop_run(daemon, error);
}

static bool run(const Options *options, GError **error)
{
    bool describes = options->describe >= 0 || options->try_probes;
    const char *path = options->config ?: describes ? nullptr : config_default_path();
    g_autoptr(Config) config = config_load(path, error);
    if (!config)
        return false;
    g_autoptr(GError) failure = nullptr;
    g_autoptr(Probes) probes =
        probes_load(options->describe >= 0 ? PROBES_CAPTURE : PROBES_WATCH, &failure);
    g_autofree char *store = store_directory(true);
    g_autoptr(GHashTable) incidents = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) recoveries = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) markers = g_hash_table_new_full(nullptr, nullptr, nullptr, json_release);
    g_autoptr(GHashTable) rate_limits = rate_limits_new();
    Daemon daemon = {
        /* Trying the probes monitors no process. */
        .under = options->try_probes ? getpid() : MAX(options->under, 0),
        .runner = options->runner,
        .store = store,
        .probes_failure = failure ? failure->message : nullptr,
        .should_have_probes = !probes && geteuid() == 0 && probes_are_supported(),
        .incidents = incidents,
        .recoveries = recoveries,
        .markers = markers,
        .rate_limits = rate_limits,
        .boot_time = wall_time_of_boot(),
    };
    if (!describes) {
        prepare_process();
        daemon.timeline = timeline_open();
    }
    process_table_init(&daemon.process_table, config, probes, daemon.under);
    daemon.process_table.admits_all = daemon.runner >= 0;
    if (daemon.runner >= 0)
        (void)fcntl(daemon.runner, F_SETFD, FD_CLOEXEC);
    if (describes)
        describe_once(&daemon, MAX(options->describe, 0));
    bool succeeded = describes || serve(&daemon, error);
    process_table_clear(&daemon.process_table);
    if (daemon.timeline)
        (void)fclose(daemon.timeline);
    return succeeded;
}

int main(int argc, char **argv)
{
    (void)setlocale(LC_CTYPE, "");
    g_log_writer_default_set_use_stderr(TRUE);
    Options options = {.under = -1, .describe = -1, .runner = -1};
    g_autoptr(GError) error = nullptr;
    int status = 0;
    if (!parse_options(&options, argc, argv, &error)) {
        complain("%s; see 'hangwatchd --help'", error->message);
        status = EXIT_MISUSE;
    } else if (options.version) {
        puts("hangwatchd " HANGWATCH_VERSION);
    } else if (!run(&options, &error)) {
        complain("%s", error->message);
        status = 1;
    }
    journal_flush();
    g_free(options.config);
    return status;
}
