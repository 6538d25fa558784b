#include "lib/procfs/proc.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

/* Task flags, from the kernel's include/linux/sched.h. */
static constexpr int PF_FORKNOEXEC = 0x00000040;
static constexpr int PF_KTHREAD = 0x00200000;

/* From include/linux/posix-timers.h. */
static constexpr int CPUCLOCK_SCHED = 2;

bool proc_parse_stat(const char *text, ProcStat *stat)
{
    /* The name may hold anything, brackets included. */
    const char *open = text ? strchr(text, '(') : nullptr;
    const char *close = open ? strrchr(open, ')') : nullptr;
    if (!close || close[1] != ' ' || !close[2])
        return false;

    uint64_t field[53] = {}; /* Numbered as in proc(5). */
    char *cursor = (char *)close + 3;
    for (size_t i = 4; i < G_N_ELEMENTS(field); i++)
        field[i] = strtoull(cursor, &cursor, 10);

    *stat = (ProcStat){
        .state = close[2],
        .parent = (pid_t)field[4],
        .is_kernel_thread = field[9] & PF_KTHREAD,
        .forked_without_exec = field[9] & PF_FORKNOEXEC,
        .thread_count = (int)field[20],
        .start_ticks = field[22],
        .is_32_bit = field[28] > 0 && field[28] <= UINT32_MAX,
        .blocked_signals = field[32],
        .exit_status = (int)field[52],
    };
    g_strlcpy(stat->name, open + 1, MIN(sizeof(stat->name), (size_t)(close - open)));
    g_strlcpy(stat->comm, stat->name, sizeof(stat->comm));
    explicit_bzero(field, sizeof(field));
    return true;
}

bool proc_read_stat(pid_t pid, ProcStat *stat)
{
    /* The main thread's own file: the process's adds up every thread. */
    char text[2048];
    g_snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", pid, pid);
    auto_fd int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    text[CLAMP(size, 0, (ssize_t)sizeof(text) - 1)] = '\0';
    bool is_parsed = proc_parse_stat(text, stat);
    /* It has the addresses of what may be another user's process, and a sandbox may be forked. */
    explicit_bzero(text, sizeof(text));
    if (!is_parsed)
        return false;
    if (!stat->is_kernel_thread)
        proc_redact_name(pid, nullptr, stat->name);
    return true;
}

bool proc_is_named_after_program(pid_t tid, const char *name)
{
    g_autofree char *program = read_link("/proc/%d/exe", tid);
    return program && g_str_has_prefix(text_basename(program), name);
}

void proc_redact_name(pid_t tid, const Redactor *redactor, char *name)
{
    char redacted[TASK_NAME_SIZE];
    g_strlcpy(redacted, name, sizeof(redacted));
    if (redact_task_name(redactor, redacted) && !proc_is_named_after_program(tid, name))
        g_strlcpy(name, redacted, sizeof(redacted));
}

const char *proc_field(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = text; line && *line;) {
        if (strncmp(line, key, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
        line = strchr(line, '\n');
        line = line ? line + 1 : nullptr;
    }
    return nullptr;
}

uint64_t proc_field_number(const char *text, const char *key, int base)
{
    const char *value = proc_field(text, key);
    return value ? strtoull(value, nullptr, base) : 0;
}

pid_t proc_inner_id(const char *status)
{
    char *cursor = (char *)(proc_field(status, "NSpid") ?: proc_field(status, "Pid"));
    long id = 0;
    while (cursor && *cursor && *cursor != '\n') {
        const char *start = cursor;
        id = strtol(start, &cursor, 10);
        if (cursor == start || *cursor != '\t')
            break;
    }
    return (pid_t)id;
}

static bool has_exited(const ProcStat *stat)
{
    return stat->state == 'Z' || stat->state == 'X';
}

pid_t proc_live_thread(pid_t pid)
{
    ProcStat stat;
    if (!proc_read_stat(pid, &stat))
        return 0;
    if (!has_exited(&stat))
        return pid;
    g_autoptr(GArray) tids = read_numbered_entries("/proc/%d/task", pid);
    return tids && tids->len > 1 ? g_array_index(tids, pid_t, 1) : 0;
}

bool proc_is_alive(pid_t pid, uint64_t start_ticks)
{
    ProcStat stat;
    return proc_read_stat(pid, &stat) && stat.start_ticks == start_ticks &&
           (!has_exited(&stat) || stat.thread_count > 1);
}

bool proc_is_descendant(pid_t pid, pid_t ancestor)
{
    ProcStat stat;
    for (; pid > 0 && proc_read_stat(pid, &stat); pid = stat.parent)
        if (stat.parent == ancestor)
            return true;
    return false;
}

GArray *proc_children(pid_t pid)
{
    GArray *children = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GArray) tids = read_numbered_entries("/proc/%d/task", pid);
    for (guint i = 0; tids && i < tids->len; i++) {
        g_autofree char *text =
            read_file("/proc/%d/task/%d/children", pid, g_array_index(tids, pid_t, i));
        char *cursor = text;
        for (pid_t child; cursor && (child = (pid_t)strtol(cursor, &cursor, 10)) > 0;)
            g_array_append_val(children, child);
    }
    return children;
}

GArray *proc_descendants(pid_t pid, pid_t except)
{
    GArray *found = proc_children(pid);
    for (guint i = 0; i < found->len;) {
        pid_t member = g_array_index(found, pid_t, i);
        if (member == except) {
            g_array_remove_index(found, i);
            continue;
        }
        g_autoptr(GArray) children = proc_children(member);
        g_array_append_vals(found, children->data, children->len);
        i++;
    }
    return found;
}

static bool cgroup_says(const char *mount, const char *group, const char *file, const char *words)
{
    g_autofree char *text = read_file("/sys/fs/cgroup/%s%s/%s", mount, group, file);
    return text && strstr(text, words);
}

bool proc_is_frozen(pid_t pid)
{
    g_autofree char *groups = read_file("/proc/%d/cgroup", pid);
    char *rest = groups;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *group = strchrnul(line, '/');
        if (strstr(line, ":freezer:") && cgroup_says("freezer", group, "freezer.state", "FROZEN"))
            return true;
        if (g_str_has_prefix(line, "0::") &&
            (cgroup_says("", group, "cgroup.events", "frozen 1") ||
             cgroup_says("unified", group, "cgroup.events", "frozen 1")))
            return true;
    }
    return false;
}

bool proc_cpu_time(pid_t pid, uint64_t *nanoseconds)
{
    /* The kernel's name for it. clock_getcpuclockid would spend a second call on checking it. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | CPUCLOCK_SCHED);
    struct timespec time;
    if (clock_gettime(clock, &time) != 0)
        return false;
    *nanoseconds = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    return true;
}

static bool all_ids_are(const char *status, const char *key, unsigned id)
{
    char *cursor = (char *)proc_field(status, key);
    for (int i = 0; i < 4; i++)
        if (!cursor || strtoul(cursor, &cursor, 10) != id)
            return false;
    return true;
}

uid_t proc_owner(pid_t pid)
{
    /* The kernel gives a non-dumpable process's files to root. */
    g_autofree char *path = g_strdup_printf("/proc/%d/status", proc_live_thread(pid));
    g_autofree char *status = read_file("%s", path);
    struct stat file;
    if (!status || stat(path, &file) < 0)
        return 0;
    bool is_plain = all_ids_are(status, "Uid", file.st_uid) &&
                    all_ids_are(status, "Gid", file.st_gid) &&
                    proc_field_number(status, "CapPrm", 16) == 0;
    return is_plain ? file.st_uid : 0;
}

GStrv proc_read_strings(pid_t pid, const char *file)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
    g_autoptr(GString) bytes = read_bytes(path);
    g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
    for (size_t at = 0; bytes && at < bytes->len; at += strlen(bytes->str + at) + 1)
        g_strv_builder_add(strings, bytes->str + at);
    return g_strv_builder_end(strings);
}

char *proc_boot_id(void)
{
    char *id = read_file("/proc/sys/kernel/random/boot_id");
    return id ? g_strchomp(id) : nullptr;
}

char *user_name(uid_t uid)
{
    struct passwd entry;
    struct passwd *found = nullptr;
    char strings[4096];
    (void)getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
    return found ? g_strdup(found->pw_name) : g_strdup_printf("%u", uid);
}

Maps *maps_read(pid_t tid)
{
    char *text = read_file("/proc/%d/maps", tid);
    return text ? maps_parse(text) : nullptr;
}
