#include "daemon/incident/actions.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "daemon/journal.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

static constexpr double COMMAND_SECONDS = 60;

enum {
    MAX_COMMANDS = 128
};

/* Undoes what the daemon has set for itself. */
static void prepare_child(void *)
{
    sigset_t none;
    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, nullptr);
    (void)signal(SIGPIPE, SIG_DFL);
    (void)setpriority(PRIO_PROCESS, 0, 0);
    (void)setpgid(0, 0);
}

/* The process chose some of these texts, so they go in variables and never on a command line. */
static GStrv build_environment(const Incident *incident)
{
    GStrv environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");
    g_autoptr(GPtrArray) fields = journal_build_fields(incident);
    FOR_EACH(char, field, fields) {
        g_auto(GStrv) parts = g_strsplit(field, "=", 2);
        if (g_str_has_prefix(field, "HANGWATCH_"))
            environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return environment;
}

static bool start_command(const Incident *incident, GStrv words, GError **error)
{
    GArray *commands = incident->daemon->commands;
    g_auto(GStrv) environment = build_environment(incident);
    Command command = {.due = monotonic_seconds() + COMMAND_SECONDS};
    if (commands->len >= MAX_COMMANDS)
        return fail(error, "%d others have yet to end", MAX_COMMANDS);
    if (!g_spawn_async(nullptr, words, environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH,
                       prepare_child, nullptr, &command.pid, error))
        return false;
    g_array_append_val(commands, command);
    return true;
}

void actions_run_command(const Incident *incident)
{
    const Config *config = incident->daemon->process_table.config;
    g_autoptr(GError) error = nullptr;
    /* The machine's config is not meant for the private daemon of `run`. */
    if (incident->daemon->runner >= 0)
        return;
    if (config->command && !start_command(incident, config->command, &error))
        complain("cannot run the incident command: %s", error->message);
}

void actions_poll(Daemon *daemon, double now)
{
    for (guint i = daemon->commands->len; i-- > 0;) {
        const Command *command = &g_array_index(daemon->commands, Command, i);
        int status = 0;
        if (now > command->due)
            (void)kill(-command->pid, SIGKILL);
        if (waitpid(command->pid, &status, WNOHANG) == 0)
            continue;
        g_autofree char *exit_text = exit_status_text(status);
        if (status != 0)
            complain("the incident command %s", exit_text);
        g_array_remove_index_fast(daemon->commands, i);
    }
}
