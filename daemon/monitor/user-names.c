#include "daemon/monitor/user-names.h"

#include <math.h>

#include "daemon/monitor/background.h"
#include "lib/base/clock.h"
#include "lib/base/files.h"
#include "lib/procfs/proc.h"

static constexpr double EXPIRY_SECONDS = 60;

typedef struct {
    uid_t uid;
    char *name;
    double expires_at; /* INFINITY during a lookup. */
} CacheEntry;

static GMutex cache_mutex;
static GHashTable *cache; /* Uid to CacheEntry. */

static void resolve_name(void *task)
{
    CacheEntry *entry = task;
    char *name = user_name(entry->uid);
    g_mutex_lock(&cache_mutex);
    g_free(entry->name);
    entry->name = name;
    entry->expires_at = monotonic_seconds() + EXPIRY_SECONDS;
    g_mutex_unlock(&cache_mutex);
}

static BackgroundQueue lookups = {resolve_name, .max_threads = 4};

char *user_names_get(pid_t pid)
{
    g_autofree char *status = read_file("/proc/%d/status", pid);
    uid_t uid = (uid_t)proc_field_number(status, "Uid", 10);
    g_mutex_lock(&cache_mutex);
    cache = cache ?: g_hash_table_new(nullptr, nullptr);
    CacheEntry *entry = g_hash_table_lookup(cache, GUINT_TO_POINTER(uid));
    if (!entry) {
        entry = g_new(CacheEntry, 1);
        *entry = (CacheEntry){uid, .name = g_strdup_printf("%u", uid)};
        g_hash_table_insert(cache, GUINT_TO_POINTER(uid), entry);
    }
    if (monotonic_seconds() >= entry->expires_at) {
        entry->expires_at = INFINITY;
        background_push(&lookups, entry);
    }
    char *name = g_strdup(entry->name);
    g_mutex_unlock(&cache_mutex);
    return name;
}

void user_names_prefetch(pid_t pid)
{
    g_free(user_names_get(pid));
}

void user_names_drain(double timeout_seconds)
{
    background_drain(&lookups, timeout_seconds);
}
