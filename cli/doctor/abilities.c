#include "cli/doctor/abilities.h"

#include <stdlib.h>

#include "cli/common/service.h"
#include "cli/doctor/check-results.h"
#include "cli/doctor/libraries.h"
#include "lib/base/child.h"
#include "lib/base/files.h"
#include "lib/base/paths.h"
#include "report/store.h"

static long kernel_setting(const char *name)
{
    g_autofree char *text = read_file("/proc/sys/kernel/%s", name);
    return text ? strtol(text, nullptr, 10) : 0;
}

/* The running daemon's, or else those of one that starts only to say what it could load. */
static json_t *read_status(void)
{
    json_t *status = service_describe(getpid());
    if (status)
        return status;
    g_autofree char *program = daemon_path();
    g_auto(ChildResult) result =
        child_run((const char *[]){program, "--try-probes", nullptr}, nullptr, 20, false);
    return json_loads(result.output, 0, nullptr);
}

static void check_probes(json_t *check_results, const json_t *status)
{
    const json_t *probes = json_object_get(status, "probes");
    const char *why = json_get_text(probes, "why", "no reason was given");
    bool has_daemon = json_is_true(json_object_get(status, "daemon"));
    if (has_daemon)
        check_results_add(check_results, LEVEL_OK, nullptr, "hangwatchd is running.");
    else
        check_results_add(check_results, LEVEL_NOTE, "start it as root, or use 'hangwatch run'.",
                          "hangwatchd is not running, so hangs are not being noticed.");
    if (!status)
        check_results_add(check_results, LEVEL_BROKEN, "reinstall hangwatch.",
                          "hangwatchd cannot be started.");
    else if (json_is_true(json_object_get(probes, "broken")))
        check_results_add(
            check_results, LEVEL_BROKEN,
            "give hangwatchd CAP_BPF and CAP_PERFMON, and allow bpf(2) in its seccomp "
            "filter and security modules. If it has all that, report this error.",
            "BPF does not work for root, though this kernel supports it: %s.", why);
    else if (!json_is_true(json_object_get(probes, "bpf")))
        check_results_add(check_results, LEVEL_NOTE,
                          geteuid() && !has_daemon ? "use sudo, or start the daemon."
                                                   : "BPF needs root, and Linux 6.1 with BTF.",
                          "No ioctl or signal counts: %s.", why);
    else if (g_str_equal(json_get_text(probes, "ioctls", ""), "always"))
        check_results_add(check_results, LEVEL_OK, nullptr,
                          "BPF works, with fentry: ioctls are always counted.");
    else
        check_results_add(check_results, LEVEL_NOTE,
                          "none is needed; a kernel that allows fentry counts them always.",
                          "BPF works without fentry, so ioctls are counted only during a look: %s.",
                          json_get_text(probes, "why_no_fentry", "no reason was given"));
}

static void check_tracing(json_t *check_results)
{
    long scope = kernel_setting("yama/ptrace_scope");
    g_autofree char *stack = read_file("/proc/self/stack");
    if (scope == 0 || (scope < 3 && geteuid() == 0))
        check_results_add(check_results, LEVEL_OK, nullptr, "%s processes can be dumped.",
                          geteuid() ? "Your own" : "All");
    else
        check_results_add(check_results, scope < 3 ? LEVEL_NOTE : LEVEL_BROKEN,
                          scope < 3 ? "use sudo, or start the daemon."
                                    : "lower it in /etc/sysctl.d, and reboot.",
                          "kernel.yama.ptrace_scope is %ld, so you can dump %s.", scope,
                          scope == 1 ? "only what 'hangwatch run' starts" : "nothing yourself");
    if (stack)
        check_results_add(check_results, LEVEL_OK, nullptr, "Kernel stacks can be read.");
    else
        check_results_add(check_results, LEVEL_NOTE, "use sudo, or start the daemon.",
                          "Kernel stacks cannot be read.");
    if (geteuid() == 0 || kernel_setting("perf_event_paranoid") <= 2)
        check_results_add(
            check_results, LEVEL_OK, nullptr,
            "perf_event_paranoid allows running threads to be sampled without stopping them.");
    else
        check_results_add(check_results, LEVEL_NOTE,
                          "use sudo, start the daemon, or set kernel.perf_event_paranoid to 2.",
                          "A running thread must be stopped for some microseconds to be sampled.");
}

static void check_store(json_t *check_results)
{
    g_autofree char *store = store_directory(false);
    g_autofree char *existing = g_strdup(store);
    while (!g_file_test(existing, G_FILE_TEST_EXISTS)) {
        g_autofree char *child = existing;
        existing = g_path_get_dirname(child);
    }
    if (g_file_test(existing, G_FILE_TEST_IS_DIR) && access(existing, W_OK | X_OK) == 0)
        check_results_add(check_results, LEVEL_OK, nullptr, "Bundles go to %s.", store);
    else
        check_results_add(check_results, LEVEL_BROKEN,
                          "set HANGWATCH_STORE to a folder that you can write to.",
                          "Bundles cannot be saved in %s.", store);
}

void abilities_check(json_t *check_results)
{
    g_autoptr(json_t) status = read_status();
    check_probes(check_results, status);
    check_tracing(check_results);
    check_store(check_results);

    g_autoptr(GError) error = nullptr;
    g_autoptr(Config) config = config_load(config_default_path(), &error);
    if (!config)
        check_results_add(check_results, LEVEL_BROKEN, "correct the file.", "%s", error->message);
    g_autofree char *agent = helper_path("agent", AGENT_LIBRARY);
    g_autofree char *capture = helper_path("helpers/capture", "hangwatch-capture");
    g_auto(GStrv) environment = g_get_environ();
    library_check(check_results, (Library){.name = capture, .role = "hangwatch's capture program"},
                  environment);
    if (library_check(check_results, (Library){.name = agent, .role = "hangwatch's agent"},
                      environment))
        check_results_add(check_results, LEVEL_OK, nullptr, "The agent is %s.", agent);
}
