#include "cli/run/exit-report.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "cli/doctor/check-results.h"
#include "cli/doctor/libraries.h"
#include "cli/doctor/registry.h"
#include "cli/run/search-paths.h"
#include "lib/abi/fd-passing.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/redact-command.h"
#include "lib/base/text.h"
#include "lib/procfs/agent-reader.h"
#include "lib/procfs/proc.h"
#include "report/agent-json.h"
#include "report/text/api-text.h"

enum {
    MAX_AGENT_STATES = 8,
    MAX_TASKS_LISTED = 32,
};

typedef struct {
    pid_t pid;
    int fd;
} ReceivedState;

struct ExitReport {
    double start_seconds;
    char *socket_name;
    int socket;
    GArray *agent_states; /* ReceivedState; the newest few. */
    json_t *threads;      /* As last seen. */
    unsigned thread_count;
    json_t *children; /* By pid: the first few that were seen. */
};

static void clear_received_state(void *received)
{
    close(((ReceivedState *)received)->fd);
}

ExitReport *exit_report_new(void)
{
    ExitReport *exit_report = g_new(ExitReport, 1);
    *exit_report = (ExitReport){monotonic_seconds(),
                                g_uuid_string_random(),
                                socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                                g_array_new(FALSE, FALSE, sizeof(ReceivedState)),
                                json_array(),
                                0,
                                json_object()};
    g_array_set_clear_func(exit_report->agent_states, clear_received_state);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length =
        g_strlcpy(address.sun_path + 1, exit_report->socket_name, sizeof(address.sun_path) - 1);
    if (bind(exit_report->socket, (struct sockaddr *)&address,
             (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) < 0)
        fd_clear(&exit_report->socket);
    return exit_report;
}

void exit_report_free(ExitReport *exit_report)
{
    fd_clear(&exit_report->socket);
    g_free(exit_report->socket_name);
    g_array_unref(exit_report->agent_states);
    json_decref(exit_report->threads);
    json_decref(exit_report->children);
    g_free(exit_report);
}

const char *exit_report_get_socket_name(const ExitReport *exit_report)
{
    return exit_report->socket_name;
}

int exit_report_get_socket(const ExitReport *exit_report)
{
    return exit_report->socket;
}

void exit_report_receive_agent_states(ExitReport *exit_report)
{
    for (ReceivedState received = {}; receive_with_fd(exit_report->socket, &received.pid,
                                                      sizeof(received.pid), &received.fd) >= 0;) {
        /* Anyone can send to an abstract socket. Only a memory file has seals, and cannot block. */
        struct stat file;
        if (fcntl(received.fd, F_GET_SEALS) < 0 || fstat(received.fd, &file) < 0 ||
            (geteuid() != 0 && file.st_uid != geteuid())) {
            fd_clear(&received.fd);
            continue;
        }
        /* The first stays: it is usually the program itself. */
        if (exit_report->agent_states->len == MAX_AGENT_STATES)
            g_array_remove_index(exit_report->agent_states, 1);
        g_array_append_val(exit_report->agent_states, received);
    }
}

static json_t *describe_task(const char *key, pid_t id)
{
    ProcStat stat;
    return proc_read_stat(id, &stat) ? json_pack("{si so}", key, id, "name", json_text(stat.name))
                                     : nullptr;
}

void exit_report_record_processes(ExitReport *exit_report, pid_t command, const GArray *pids)
{
    g_autoptr(GArray) tids = read_numbered_entries("/proc/%d/task", command);
    if (tids && proc_live_thread(command)) {
        exit_report->thread_count = tids->len;
        json_array_clear(exit_report->threads);
        for (guint i = 0; i < MIN(tids->len, MAX_TASKS_LISTED); i++)
            json_array_append_new(exit_report->threads,
                                  describe_task("tid", g_array_index(tids, pid_t, i)));
    }
    if (json_object_size(exit_report->children) >= MAX_TASKS_LISTED)
        return;
    FOR_EACH_VALUE(pid_t, pid, pids) {
        search_paths_add_process(*pid);
        g_autofree char *key = g_strdup_printf("%d", *pid);
        json_t *child =
            *pid != command && json_object_size(exit_report->children) < MAX_TASKS_LISTED
                ? describe_task("pid", *pid)
                : nullptr;
        if (child)
            json_object_set_new(exit_report->children, key, child);
    }
}

static void check_gpu_libraries(json_t *check_results, GStrv environment)
{
    for (size_t i = 0; i < API_COUNT; i++) {
        g_autoptr(GPtrArray) drivers = registry_check(check_results, &apis[i], environment);
    }
    registry_check_others(check_results, environment);
}

/* Sees through "env NAME=VALUE program". */
static json_t *check_libraries(char **command)
{
    g_auto(GStrv) environment = g_get_environ();
    if (g_str_equal(text_basename(*command), "env") && command[1])
        for (command++; command[1] && strchr(*command, '='); command++) {
            g_auto(GStrv) parts = g_strsplit(*command, "=", 2);
            environment =
                *parts[0] ? g_environ_setenv(environment, parts[0], parts[1], TRUE) : environment;
        }
    g_autoptr(json_t) check_results = json_array();
    g_autofree char *program = g_find_program_in_path(*command);
    if (program)
        program_check(check_results, program, environment);
    check_gpu_libraries(check_results, environment);
    for (char *path; (path = search_paths_pop()); g_free(path)) {
        environment = g_environ_setenv(environment, "LD_LIBRARY_PATH", path, TRUE);
        check_gpu_libraries(check_results, environment);
    }
    return check_results_have_failure(check_results);
}

static json_t *agent_states_json(const ExitReport *exit_report)
{
    json_t *array = json_array();
    FOR_EACH_VALUE(ReceivedState, received, exit_report->agent_states) {
        g_autofree AgentState *agent_state = agent_state_read(received->fd, 0);
        if (agent_state)
            json_array_append_new(
                array, json_pack("{si so}", "pid", received->pid, "api",
                                 agent_state_json(agent_state,
                                                  &(AgentStateView){.now = monotonic_seconds()})));
    }
    return array;
}

static void redact_names(const Redactor *redactor, json_t *entries)
{
    size_t i;
    json_t *entry;
    json_array_foreach(entries, i, entry) {
        char name[TASK_NAME_SIZE];
        g_strlcpy(name, json_get_text(entry, "name", ""), sizeof(name));
        if (redact_task_name(redactor, name))
            json_object_set_new(entry, "name", json_text(name));
    }
}

json_t *exit_report_json(ExitReport *exit_report, char **command, pid_t pid, int status)
{
    exit_report_receive_agent_states(exit_report);
    json_t *children = json_array();
    const char *key;
    json_t *child;
    json_object_foreach(exit_report->children, key, child)
        json_array_append(children, child);
    g_autoptr(Redactor) redactor = redactor_new();
    g_strfreev(redact_command(redactor, command, *command, nullptr));
    redact_names(redactor, exit_report->threads);
    redact_names(redactor, children);
    double seconds = monotonic_seconds() - exit_report->start_seconds;
    json_t *agent_states = agent_states_json(exit_report);
    return json_pack(
        "{s{si so} so so so so si sO so so so}", "process", "pid", pid, "name",
        json_text(text_basename(*command)), "ending", json_text_take(exit_status_text(status)),
        "status", WIFEXITED(status) ? json_integer(WEXITSTATUS(status)) : json_null(), "signal",
        json_text_take(WIFSIGNALED(status) ? text_signal_name(WTERMSIG(status)) : nullptr),
        "seconds", json_measure(seconds), "thread_count", exit_report->thread_count, "threads",
        exit_report->threads, "children", children, "ledgers", agent_states, "libraries",
        check_libraries(command));
}

static void append_names(GString *out, const char *label, const json_t *entries)
{
    g_autofree char *names = json_join(entries, "name", ", ");
    g_autofree char *line = g_strconcat(label, names, nullptr);
    if (*names)
        text_paragraph(out, 2, line);
}

GString *exit_report_text(const json_t *exit_report)
{
    GString *out = g_string_new(nullptr);
    const json_t *process = json_object_get(exit_report, "process");
    g_autofree char *time = text_duration(json_get_measure(exit_report, "seconds"));
    g_autofree char *threads = g_strdup_printf("Threads when last seen (%lld): ",
                                               json_get_int(exit_report, "thread_count"));
    text_line(out, "hangwatch: %s (pid %lld) %s after %s", json_get_text(process, "name", "?"),
              json_get_int(process, "pid"), json_get_text(exit_report, "ending", "ended"), time);
    append_names(out, threads, json_object_get(exit_report, "threads"));
    append_names(out, "Children seen: ", json_object_get(exit_report, "children"));
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(exit_report, "ledgers"), i, entry)
        api_text(out, json_object_get(entry, "api"), (pid_t)json_get_int(entry, "pid"));
    if (json_array_size(json_object_get(exit_report, "libraries")) > 0)
        g_string_append(out, "\nLibraries that cannot be loaded\n");
    check_results_format(out, json_object_get(exit_report, "libraries"));
    return out;
}
