#include "capture/holders.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

#include "capture/isolation.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/pids.h"
#include "lib/base/timed-task.h"
#include "lib/procfs/proc.h"

typedef struct {
    pid_t pid;
    pid_t tid; /* A live thread. */
    int fd;
} OpenFile;

typedef struct {
    Holders *holders;
    FdinfoFilter filter;
    char target[PATH_MAX];
} FileQuery;

struct Holders {
    IsolatedProcess reader;
    GHashTable *files;   /* Link text to an array of OpenFile; only where queries are served. */
    GHashTable *answers; /* Link text to an array of Holder. */
    SocketTables *sockets;
};

Holders *holders_new(void)
{
    Holders *holders = g_new0(Holders, 1);
    holders->sockets = socket_tables_new();
    holders->answers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    return holders;
}

void holders_free(Holders *holders)
{
    g_clear_pointer(&holders->files, g_hash_table_unref);
    socket_tables_free(holders->sockets);
    g_hash_table_unref(holders->answers);
    isolation_stop(&holders->reader);
    g_free(holders);
}

const GError *holders_get_failure(const Holders *holders)
{
    return holders->reader.failure;
}

static unsigned add_files(GHashTable *files, pid_t pid, pid_t tid)
{
    char text[PATH_MAX];
    g_snprintf(text, sizeof(text), "/proc/%d/fd", tid);
    DIR *directory = opendir(text);
    unsigned count = 0;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        ssize_t length = entry->d_name[0] == '.'
                             ? -1
                             : readlinkat(dirfd(directory), entry->d_name, text, sizeof(text) - 1);
        if (length < 0 || (size_t)length >= sizeof(text))
            continue;
        text[length] = '\0';
        GArray *list = g_hash_table_lookup(files, text);
        if (!list)
            g_hash_table_insert(files, g_strdup(text),
                                list = g_array_new(FALSE, FALSE, sizeof(OpenFile)));
        g_array_append_val(list, ((OpenFile){pid, tid, (int)strtol(entry->d_name, nullptr, 10)}));
        count++;
    }
    if (directory)
        closedir(directory);
    return count;
}

static const GArray *find_open_files(Holders *holders, const char *target)
{
    if (!holders->files) {
        holders->files =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
        g_autoptr(GArray) pids = read_numbered_entries("/proc");
        FOR_EACH_VALUE(pid_t, pid, pids) {
            pid_t survivor = add_files(holders->files, *pid, *pid) ? *pid : proc_live_thread(*pid);
            if (survivor && survivor != *pid)
                add_files(holders->files, *pid, survivor);
        }
    }
    return g_hash_table_lookup(holders->files, target);
}

static bool passes_filter(const OpenFile *file, const FdinfoFilter *filter)
{
    if (!filter->key)
        return true;
    g_autofree char *info = read_file("/proc/%d/fdinfo/%d", file->tid, file->fd);
    uint64_t number = proc_field_number(info, filter->key, filter->base);
    return proc_field(info, filter->key) &&
           ((number & filter->mask) == filter->value) != filter->is_negated;
}

static void serve_file_query(const void *arguments, GByteArray *reply)
{
    const FileQuery *query = arguments;
    const GArray *files = find_open_files(query->holders, query->target);
    FOR_EACH_VALUE(OpenFile, file, files)
        if (passes_filter(file, &query->filter))
            g_byte_array_append(reply, (const uint8_t *)&(Holder){file->pid, file->fd},
                                sizeof(Holder));
}

GArray *holders_find(Holders *holders, const char *target, FdinfoFilter filter)
{
    FileQuery query = {holders, .filter = filter};
    g_strlcpy(query.target, target, sizeof(query.target));
    g_autoptr(GByteArray) reply =
        isolation_call(&holders->reader, serve_file_query, &query, sizeof(query));
    return reply && reply->len > 0 ? g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(Holder)),
                                                         reply->data, reply->len / sizeof(Holder))
                                   : nullptr;
}

const GArray *holders_of(Holders *holders, const char *target)
{
    GArray *answer = g_hash_table_lookup(holders->answers, target);
    if (!answer && (answer = holders_find(holders, target, (FdinfoFilter){})))
        g_hash_table_insert(holders->answers, g_strdup(target), answer);
    return answer;
}

const GArray *holders_of_socket(Holders *holders, uint64_t inode)
{
    g_autofree char *target = g_strdup_printf("socket:[%" PRIu64 "]", inode);
    return holders_of(holders, target);
}

typedef struct {
    Mapping mapping;
    pid_t except;
    GArray *pids;
} Sharers;

static void find_sharers(void *data)
{
    Sharers *sharers = data;
    g_autoptr(GArray) pids = read_numbered_entries("/proc");
    FOR_EACH_VALUE(pid_t, pid, pids) {
        g_autoptr(Maps) maps =
            *pid == sharers->except ? nullptr : maps_read(proc_live_thread(*pid));
        for (size_t i = 0; maps && i < maps->count; i++)
            if (maps->items[i].shared && maps->items[i].inode == sharers->mapping.inode &&
                maps->items[i].device == sharers->mapping.device)
                pids_add(&sharers->pids, *pid);
    }
}

/* The reply is empty on a timeout, and otherwise a list of pids that ends with 0. */
static void serve_sharer_query(const void *arguments, GByteArray *reply)
{
    Sharers *sharers = g_memdup2(arguments, sizeof(Sharers));
    if (!timed_task_run(0.5, find_sharers, sharers))
        return;
    pids_add(&sharers->pids, 0);
    g_byte_array_append(reply, (const uint8_t *)sharers->pids->data,
                        sharers->pids->len * sizeof(pid_t));
    g_array_unref(sharers->pids);
    g_free(sharers);
}

GArray *holders_of_mapping(Holders *holders, const Mapping *mapping, pid_t except)
{
    const Sharers query = {*mapping, except, nullptr};
    g_autoptr(GByteArray) reply =
        isolation_call(&holders->reader, serve_sharer_query, &query, sizeof(query));
    GArray *pids = nullptr;
    if (!reply || reply->len == 0) {
        pids_add(&pids, 0);
        return pids;
    }
    for (const pid_t *pid = (const void *)reply->data; *pid; pid++)
        pids_add(&pids, *pid);
    return pids;
}

SocketTables *holders_get_socket_tables(Holders *holders)
{
    return holders->sockets;
}

const UnixSocket *holders_unix_socket(Holders *holders, pid_t tid, uint64_t inode)
{
    return socket_tables_find_unix(holders->sockets, tid, inode);
}
