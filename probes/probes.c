#include "probes/probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/pidfd.h>

#include "lib/base/error.h"
#include "lib/procfs/threads.h"
#include "probes/iterators.h"
#include "probes/loader.h"

struct Probes {
    Loaded loaded; /* When borrowed, only what is lent. */
    Loaded history;
    bool is_borrowed;
    char *fentry_failure;
    char *trace_failure;
    char *history_failure;
};

static bool describe_calls(int map, GError **error)
{
    struct call_tables tables;
    for (int abi = 0; abi < ABI_COUNT; abi++)
        for (int number = 0; number < MAX_CALL_NUMBER; number++)
            tables.calls[abi][number] = (struct call_traits){
                syscall_kind(abi_get(abi), number), syscall_path_argument(abi_get(abi), number)};
    return bpf_map_update_elem(map, &(__u32){}, &tables, BPF_ANY) == 0 ||
           fail_errno(error, "bpf_map_update_elem of the system call table failed");
}

static bool load_set(int set, Loaded *loaded, GError **error)
{
    if (loader_load(set, loaded, error) &&
        (set == PROBE_SET_READER || set == PROBE_SET_HISTORY ||
         describe_calls(loaded->tables, error)) &&
        loader_attach(loaded->always, LOADED_ALWAYS_COUNT, error))
        return true;
    loader_unload(loaded);
    return false;
}

static bool load_fentry_set(Probes *probes)
{
    g_autoptr(GError) error = nullptr;
    /* A kernel without 32-bit support lacks the second entry point. */
    if (load_set(PROBE_SET_FENTRY_32, &probes->loaded, nullptr) ||
        load_set(PROBE_SET_FENTRY, &probes->loaded, &error))
        return true;
    probes->fentry_failure = g_strdup(error->message);
    return false;
}

Probes *probes_load(ProbesUse use, GError **error)
{
    g_autoptr(Probes) probes = g_new0(Probes, 1);
    ThreadState self;
    bool is_loaded = (use == PROBES_WATCH && load_fentry_set(probes)) ||
                     load_set(use == PROBES_READ ? PROBE_SET_READER : PROBE_SET_TRACEPOINTS,
                              &probes->loaded, error);
    g_autoptr(GError) refusal = nullptr;
    if (is_loaded && use == PROBES_WATCH &&
        !load_set(PROBE_SET_HISTORY, &probes->history, &refusal))
        probes->history_failure = g_strdup(refusal->message);
    /* Before Linux 6.1 the programs load, and only a read of one task fails. */
    return is_loaded && probes_read_thread(probes, getpid(), getpid(), &self, error)
               ? g_steal_pointer(&probes)
               : nullptr;
}

bool probes_are_supported(void)
{
    (void)libbpf_set_print(nullptr);
    struct btf *types = btf__parse_raw("/sys/kernel/btf/vmlinux");
    /* This type came with iterators over one process, the newest feature that the probes need. */
    bool has_feature =
        types && btf__find_by_name_kind(types, "bpf_iter_task_type", BTF_KIND_ENUM) > 0;
    btf__free(types);
    return has_feature;
}

void probes_free(Probes *probes)
{
    if (!probes)
        return;
    loader_unload(&probes->loaded);
    loader_unload(&probes->history);
    g_free(probes->history_failure);
    g_free(probes->fentry_failure);
    g_free(probes->trace_failure);
    g_free(probes);
}

size_t probes_lend(const Probes *probes, int fds[PROBES_SHARED_FDS])
{
    fds[0] = probes->loaded.read_threads;
    fds[1] = probes->loaded.read_handlers;
    fds[2] = probes->loaded.watched;
    fds[3] = probes->history.read_history;
    return fds[3] ? PROBES_SHARED_FDS : PROBES_SHARED_FDS - 1;
}

Probes *probes_borrow(int first_fd, size_t fd_count)
{
    Probes *probes = g_new0(Probes, 1);
    probes->loaded =
        (Loaded){.read_threads = first_fd, .read_handlers = first_fd + 1, .watched = first_fd + 2};
    probes->history.read_history = fd_count == PROBES_SHARED_FDS ? first_fd + 3 : 0;
    probes->is_borrowed = true;
    return probes;
}

bool probes_watch(Probes *probes, pid_t pid, GError **error)
{
    if (!probes)
        return true;
    auto_fd int pidfd = pidfd_open(pid, 0);
    if (pidfd >= 0 &&
        (bpf_map_update_elem(probes->loaded.watched, &pidfd, &(__u32){1}, BPF_NOEXIST) == 0 ||
         errno == EEXIST))
        return true;
    return fail_for_task(error, pid, pidfd < 0 ? "pidfd_open" : "bpf_map_update_elem");
}

bool probes_start_history(const Probes *probes, pid_t pid, GError **error)
{
    if (!probes || !probes->history.start_history)
        return true;
    g_autoptr(GArray) output = iterator_read_histories(probes->history.start_history, pid, error);
    return output != nullptr;
}

GArray *probes_read_histories(const Probes *probes, pid_t pid, GError **error)
{
    return probes && probes->history.read_history
               ? iterator_read_histories(probes->history.read_history, pid, error)
               : nullptr;
}

const char *probes_get_history_failure(const Probes *probes)
{
    return probes ? probes->history_failure : nullptr;
}

void probes_unwatch(Probes *probes, pid_t pid)
{
    auto_fd int pidfd = probes ? pidfd_open(pid, 0) : -1;
    if (pidfd >= 0)
        (void)bpf_map_delete_elem(probes->loaded.watched, &pidfd);
}

void probes_trace_calls(Probes *probes, bool trace)
{
    g_autoptr(GError) error = nullptr;
    if (!probes || probes->is_borrowed)
        return;
    if (!trace) {
        loader_detach(probes->loaded.traced, LOADED_TRACED_COUNT);
        return;
    }
    g_clear_pointer(&probes->trace_failure, g_free);
    if (!loader_attach(probes->loaded.traced, LOADED_TRACED_COUNT, &error))
        probes->trace_failure = g_strdup(error->message);
}

bool probes_counts_calls(const Probes *probes)
{
    return probes && probes->loaded.traced[0].link > 0;
}

const char *probes_get_trace_failure(const Probes *probes)
{
    return probes ? probes->trace_failure : nullptr;
}

const char *probes_get_fentry_failure(const Probes *probes)
{
    return probes ? probes->fentry_failure : nullptr;
}

bool probes_always_counts_ioctls(const Probes *probes)
{
    return probes && probes->loaded.has_fentry;
}

GArray *probes_read_threads(const Probes *probes, pid_t pid, GError **error)
{
    return probes ? iterator_read_threads(probes->loaded.read_threads, pid, error)
                  : threads_read_proc(pid, error);
}

bool probes_read_thread(const Probes *probes, pid_t pid, pid_t tid, ThreadState *thread,
                        GError **error)
{
    return probes ? iterator_read_thread(probes->loaded.read_threads, tid, thread, error)
                  : thread_read_proc(pid, tid, thread, error);
}

bool probes_read_handlers(const Probes *probes, pid_t tid, struct handlers_record *handlers,
                          GError **error)
{
    return !probes || iterator_read_handlers(probes->loaded.read_handlers, tid, handlers, error);
}
