/* Tells whether a path exists for a process: under its root, from its working directory and with
 * its credentials. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct PathView PathView;

/* NULL on failure. It can block, and as root it changes the calling thread's groups for good, so
 * it is for a thread of its own. */
PathView *path_view_open(pid_t tid);
void path_view_free(PathView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathView, path_view_free)

/* Asks only the kernel's directory cache, so it never waits for a file system or mounts one. A path
 * that is not cached counts as missing. `data` is a PathView. */
bool path_view_has_path(void *data, const char *path);
