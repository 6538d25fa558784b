#include "cli/run/search-paths.h"

#include <unistd.h>

#include "lib/base/files.h"
#include "lib/procfs/proc.h"

enum {
    MAX_PATHS = 4,
    MAX_QUEUED = 256,
};

/* A reader that is stuck could wake at any time, so these last as long as the process. */
static GThreadPool *reader;
static GHashTable *seen; /* The reader's own. */
static GAsyncQueue *found;

/* A container's paths mean nothing here, and another user's are not ours to try. */
static bool has_our_mounts_and_user(pid_t pid)
{
    g_autofree char *ours = read_link("/proc/self/ns/mnt");
    g_autofree char *theirs = read_link("/proc/%d/ns/mnt", pid);
    return g_strcmp0(ours, theirs) == 0 && proc_owner(pid) == geteuid();
}

static void read_process(void *item, void *)
{
    pid_t pid = GPOINTER_TO_INT(item);
    g_auto(GStrv) environment = proc_read_strings(pid, "environ");
    const char *path = g_environ_getenv(environment, "LD_LIBRARY_PATH");
    if (path && g_strcmp0(path, g_getenv("LD_LIBRARY_PATH")) != 0 &&
        g_hash_table_size(seen) < MAX_PATHS && has_our_mounts_and_user(pid) &&
        g_hash_table_add(seen, g_strdup(path)))
        g_async_queue_push(found, g_strdup(path));
}

void search_paths_add_process(pid_t pid)
{
    if (!reader) {
        seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
        found = g_async_queue_new();
        reader = g_thread_pool_new(read_process, nullptr, 1, FALSE, nullptr);
    }
    if (g_thread_pool_unprocessed(reader) < MAX_QUEUED)
        (void)g_thread_pool_push(reader, GINT_TO_POINTER(pid), nullptr);
}

char *search_paths_pop(void)
{
    return found ? g_async_queue_try_pop(found) : nullptr;
}
