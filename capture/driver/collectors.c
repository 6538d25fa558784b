#include "capture/driver/collectors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/base/child.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/procfs/kernel-threads.h"

enum {
    MAX_SIZE = 16 << 20,
    LOCK_FD = 3,
    /* Written first, to show that the lock was got. */
    MARK_SIZE = 1,
};

typedef struct {
    const char *name;
    pid_t pid;
    int output;
} Collector;

struct Collectors {
    GArray *started;
};

Collectors *collectors_new(void)
{
    Collectors *collectors = g_new(Collectors, 1);
    collectors->started = g_array_new(FALSE, FALSE, sizeof(Collector));
    return collectors;
}

static void emit(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        _exit(errno);
}

static int copy_files(char *const *paths)
{
    char buffer[1 << 16];
    ssize_t total = 0;
    int error = 0;
    for (char *const *path = paths; *path; path++) {
        auto_fd int fd = open(*path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (fd >= 0 && paths[1]) {
            emit("==> ");
            emit(*path);
            emit("\n");
        }
        ssize_t got = -1;
        while (fd >= 0 && total < MAX_SIZE && (got = read(fd, buffer, sizeof(buffer))) > 0)
            total += write(STDOUT_FILENO, buffer, (size_t)got);
        error = got < 0 ? errno : error;
    }
    return error;
}

static int run_program(char *const *argv)
{
    execv(argv[0], argv);
    return errno;
}

typedef struct {
    int (*work)(char *const *);
    char *const *words;
    const char *lock_path;
    int output;
} CollectorTask;

/* A reader that is stuck keeps its lock, so no other joins it. It keeps nothing else of ours. */
static int run_collector(void *data)
{
    const CollectorTask *task = data;
    (void)dup2(task->output, STDOUT_FILENO);
    (void)dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    closefrom(LOCK_FD);
    (void)flock(open(task->lock_path, O_RDONLY | O_CREAT | O_NOFOLLOW, 0600), LOCK_EX);
    emit("\n");
    return task->work(task->words);
}

static void start_collector(Collectors *collectors, const char *name, int (*work)(char *const *),
                            char *const *words)
{
    g_autofree char *directory = runtime_directory();
    g_autofree char *lock_path =
        g_strdup_printf("%s/collector-%08x.lock", directory, g_str_hash(name));
    Collector collector = {g_intern_string(name), .output = memfd_create("collected", MFD_CLOEXEC)};
    if (collector.output >= 0)
        collector.pid = child_start_function(
            run_collector, &(CollectorTask){work, words, lock_path, collector.output});
    if (collector.pid > 0)
        g_array_append_val(collectors->started, collector);
    else
        fd_clear(&collector.output);
}

void collectors_read(Collectors *collectors, const char *name, char *const *paths)
{
    start_collector(collectors, name, copy_files, paths);
}

void collectors_run(Collectors *collectors, const char *name, char *const *argv)
{
    start_collector(collectors, name, run_program, argv);
}

static void kill_stuck_collector(const Collector *collector, Snapshot *snapshot)
{
    g_autoptr(GPtrArray) stack = kernel_stack_read(collector->pid, collector->pid);
    const char *location = stack && stack->len > 0 ? stack->pdata[0] : nullptr;
    (void)child_kill(collector->pid, 0);
    if (lseek(collector->output, 0, SEEK_END) < MARK_SIZE)
        snapshot_add_gap(snapshot, collector->name,
                         "not tried, because an earlier read is still stuck");
    else
        snapshot_add_gap(snapshot, collector->name, "the read got stuck%s%s",
                         location ? " in the kernel, in " : "", location ?: "");
    g_ptr_array_add(snapshot->stuck_reads, (char *)collector->name);
}

static void take_result(const Collector *collector, int status, Snapshot *snapshot)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(collector->output, FALSE, nullptr);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    if (size > MARK_SIZE)
        snapshot_add_file(snapshot, collector->name,
                          g_string_new_len(g_mapped_file_get_contents(file) + MARK_SIZE,
                                           (gssize)(size - MARK_SIZE)));
    if (size >= MAX_SIZE)
        snapshot_add_gap(snapshot, collector->name, "cut short at %d MiB", MAX_SIZE >> 20);
    else if (status != 0)
        snapshot_add_gap(snapshot, collector->name, "%s",
                         WIFEXITED(status) ? g_strerror(WEXITSTATUS(status))
                                           : "the reader crashed");
}

void collectors_finish(Collectors *collectors, Snapshot *snapshot, double seconds)
{
    double deadline = monotonic_seconds() + seconds;
    FOR_EACH_VALUE(Collector, collector, collectors->started) {
        int status = 0;
        if (child_wait(collector->pid, deadline, &status))
            take_result(collector, status, snapshot);
        else
            kill_stuck_collector(collector, snapshot);
        close(collector->output);
    }
    g_array_unref(collectors->started);
    g_free(collectors);
}
