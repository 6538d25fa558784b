#include "capture/path-view.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/procfs/proc.h"

static constexpr unsigned MAX_LOOKUPS = 10000;

struct PathView {
    int root_fd;
    char *working_directory; /* Under the root; NULL if it is not known. */
    unsigned lookup_count;
};

/* Otherwise root's daemon would tell a user which files exist in directories closed to them. */
static bool assume_credentials(pid_t tid)
{
    g_autofree char *status = read_file("/proc/%d/status", tid);
    char *cursor = (char *)proc_field(status, "Groups");
    if (!cursor)
        return false;
    g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
    for (; g_ascii_isdigit(*cursor); cursor += *cursor == ' ')
        g_array_append_val(groups, (gid_t){(gid_t)strtoul(cursor, &cursor, 10)});
    uid_t uid = (uid_t)proc_field_number(status, "Uid", 10);
    /* glibc's setgroups would change every thread. */
    if (syscall(SYS_setgroups, groups->len, groups->data) < 0 && uid != 0)
        return false;
    (void)setfsgid((gid_t)proc_field_number(status, "Gid", 10));
    (void)setfsuid(uid);
    return (uid_t)setfsuid((uid_t)-1) == uid;
}

static char *read_working_directory(pid_t tid)
{
    g_autofree char *root = read_link("/proc/%d/root", tid);
    g_autofree char *directory = read_link("/proc/%d/cwd", tid);
    return root && directory && g_str_has_prefix(directory, root)
               ? g_strdup(directory + strlen(root))
               : nullptr;
}

PathView *path_view_open(pid_t tid)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", tid);
    g_autoptr(PathView) view = g_new(PathView, 1);
    *view = (PathView){open(root, O_PATH | O_CLOEXEC), read_working_directory(tid), 0};
    return view->root_fd >= 0 && (geteuid() != 0 || assume_credentials(tid))
               ? g_steal_pointer(&view)
               : nullptr;
}

void path_view_free(PathView *view)
{
    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    fd_clear(&view->root_fd);
    g_free(view->working_directory);
    g_free(view);
}

bool path_view_has_path(void *data, const char *path)
{
    PathView *view = data;
    const char *directory = *path == '/' ? "" : view->working_directory;
    if (!directory || !*path || view->lookup_count++ >= MAX_LOOKUPS)
        return false;
    g_autofree char *full_path = g_strconcat(directory, "/", path, nullptr);
    const struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                                 .resolve =
                                     RESOLVE_CACHED | RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    auto_fd int fd = (int)syscall(SYS_openat2, view->root_fd, full_path, &how, sizeof(how));
    return fd >= 0;
}
