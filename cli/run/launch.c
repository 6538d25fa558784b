#include "cli/run/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "lib/abi/agent-state.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/procfs/access.h"
#include "report/store.h"

enum {
    /* Above the descriptors that a worker is handed, since workers inherit it. */
    ANCESTOR_FD = 60,
    CHANNEL_FD = 3,
};

static GStrv append_to_list(GStrv environment, const char *variable, const char *item)
{
    const char *before = g_environ_getenv(environment, variable) ?: "";
    g_auto(GStrv) items = g_strsplit(before, ":", -1);
    g_autofree char *after = g_strconcat(before, *before ? ":" : "", item, nullptr);
    return g_strv_contains((const char *const *)items, item)
               ? environment
               : g_environ_setenv(environment, variable, after, TRUE);
}

static GStrv build_agent_environment(const char *agent_state_socket)
{
    g_autofree char *agent = helper_path("agent", AGENT_LIBRARY);
    g_autofree char *data = data_directory();
    /* Last, because ocl-icd leaves only the first layer in the variable for children to inherit,
     * and the user's own must go on reaching them. */
    GStrv environment = append_to_list(g_get_environ(), "OPENCL_LAYERS", agent);
    const char *data_directories = g_getenv("XDG_DATA_DIRS");
    if (!data_directories || !*data_directories)
        environment =
            g_environ_setenv(environment, "XDG_DATA_DIRS", "/usr/local/share:/usr/share", TRUE);
    environment = append_to_list(environment, "XDG_DATA_DIRS", data);
    environment = g_environ_setenv(environment, "HANGWATCH_AGENT", "1", TRUE);
    return g_environ_setenv(environment, AGENT_SOCKET_VARIABLE, agent_state_socket, TRUE);
}

/* GLib's spawn would reset SIGPIPE, which the command is to inherit like all else. */
pid_t launch_command(char **command, const char *agent_state_socket, const sigset_t *mask,
                     int *failure_status, GError **error)
{
    g_auto(GStrv) environment = build_agent_environment(agent_state_socket);
    int pipe_fds[2];
    pid_t pid = pipe2(pipe_fds, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid == 0) {
        (void)sigprocmask(SIG_SETMASK, mask, nullptr);
        execvpe(command[0], command, environment);
        int reason = errno;
        _exit(write(pipe_fds[1], &reason, sizeof(reason)) < 0);
    }
    int reason = errno;
    if (pid > 0) {
        close(pipe_fds[1]);
        auto_fd int reader = pipe_fds[0];
        if (read(reader, &reason, sizeof(reason)) <= 0)
            return pid;
    }
    *failure_status = reason == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    errno = reason;
    return fail_errno(error, "cannot run %s", command[0]);
}

/* Out of reach of the terminal's signals, and never outliving us. */
static void detach_daemon(void *)
{
    (void)setsid();
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* A build machine's home is often read-only, and the report matters more than where it is kept. */
static char *choose_store_directory(void)
{
    g_autofree char *default_directory = store_directory(false);
    return store_create(default_directory, nullptr) ? g_steal_pointer(&default_directory)
                                                    : g_dir_make_tmp("hangwatch-XXXXXX", nullptr);
}

pid_t launch_daemon(const char *config, int *channel, GError **error)
{
    int channel_fds[2];
    int access_fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel_fds) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, access_fds) < 0)
        return fail_errno(error, "cannot start hangwatchd");
    g_autofree char *program = daemon_path();
    g_autofree char *under = g_strdup_printf("--under=%d", getpid());
    g_autofree char *runner = g_strdup_printf("--runner=%d", CHANNEL_FD);
    g_autofree char *number = g_strdup_printf("%d", ANCESTOR_FD);
    g_autofree char *store = choose_store_directory();
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), ANCESTOR_FD_VARIABLE, number, TRUE);
    environment = g_environ_setenv(environment, "HANGWATCH_STORE", store ?: "", TRUE);
    const char *argv[] = {program, under, runner, config ? "--config" : nullptr, config, nullptr};
    GSpawnFlags quiet = g_getenv("HANGWATCH_DEBUG") ? 0 : G_SPAWN_STDERR_TO_DEV_NULL;
    GPid pid = 0;
    (void)g_spawn_async_with_pipes_and_fds(
        nullptr, argv, (const char *const *)environment,
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL | quiet, detach_daemon, nullptr, -1,
        -1, -1, (int[]){channel_fds[1], access_fds[1]}, (int[]){CHANNEL_FD, ANCESTOR_FD}, 2, &pid,
        nullptr, nullptr, nullptr, error);
    close(channel_fds[1]);
    close(access_fds[1]);
    *channel = channel_fds[0];
    access_serve(access_fds[0]);
    return pid;
}
