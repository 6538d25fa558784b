/* A preloaded library that makes calls block, as a hung driver or name service does.
 *
 * A call blocks while $BLOCKED_CALLS has a file for it: "getpwuid_r", or for `open`, the path with
 * ':' in place of each '/'. Each blocked call appends a byte to that file. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void wait_until_unblocked(const char *name)
{
    const char *directory = getenv("BLOCKED_CALLS");
    char path[PATH_MAX];
    if (!directory || snprintf(path, sizeof(path), "%s/%s", directory, name) >= PATH_MAX)
        return;
    for (char *slash = path + strlen(directory); (slash = strchr(slash + 1, '/'));)
        *slash = ':';
    int fd = openat(AT_FDCWD, path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return;
    (void)!write(fd, "x", 1);
    close(fd);
    while (access(path, F_OK) == 0)
        usleep(50000);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode =
        flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    wait_until_unblocked(path);
    return openat(AT_FDCWD, path, flags, mode);
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **result)
{
    typeof(getpwuid_r) *next_function = (typeof(getpwuid_r) *)dlsym(RTLD_NEXT, "getpwuid_r");
    wait_until_unblocked("getpwuid_r");
    return next_function(uid, entry, buffer, size, result);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
