#include "cli/common/target.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/procfs/proc.h"

enum {
    KERNEL_NAME_LENGTH = 15,
    MAX_PIDS_SHOWN = 8
};

bool target_names(const char *text, const char *name)
{
    return strlen(name) == KERNEL_NAME_LENGTH ? g_str_has_prefix(text, name)
                                              : g_str_equal(text, name);
}

static pid_t resolve_number(const char *text, GError **error)
{
    g_autofree char *status = read_file("/proc/%s/status", text + strspn(text, "0"));
    pid_t pid = (pid_t)proc_field_number(status, "Tgid", 10);
    if (pid && proc_live_thread(pid))
        return pid;
    if (pid)
        fail(error, "pid %s has exited, and only waits for its parent to collect it", text);
    else
        fail(error, "no process has pid %s; 'hangwatch status' lists GPU clients", text);
    return 0;
}

/* A program may rename itself, so its file's name counts too. */
static bool is_named(pid_t pid, const char *text)
{
    ProcStat stat;
    if (pid == getpid() || !proc_read_stat(pid, &stat) ||
        (stat.state == 'Z' && stat.thread_count == 1))
        return false;
    if (target_names(text, stat.comm))
        return true;
    g_autofree char *program = read_link("/proc/%d/exe", pid);
    return program && (g_str_equal(text, program) || g_str_equal(text, text_basename(program)));
}

pid_t target_resolve(const char *text, GError **error)
{
    if (*text && text[strspn(text, G_CSET_DIGITS)] == '\0')
        return resolve_number(text, error);
    g_autoptr(GArray) pids = read_numbered_entries("/proc");
    g_autoptr(GString) found = g_string_new(nullptr);
    unsigned count = 0;
    pid_t match = 0;
    FOR_EACH_VALUE(pid_t, pid, pids) {
        if (!is_named(*pid, text))
            continue;
        match = *pid;
        if (count++ < MAX_PIDS_SHOWN)
            g_string_append_printf(found, "%s%d", found->len ? ", " : "", *pid);
    }
    if (count == 1)
        return match;
    if (count == 0)
        fail(error, "no process is named '%s'; give a pid, or see 'hangwatch status'", text);
    else
        fail(error, "%u processes are named '%s'; give one of their pids: %s%s", count, text,
             found->str, count > MAX_PIDS_SHOWN ? ", ..." : "");
    return 0;
}
