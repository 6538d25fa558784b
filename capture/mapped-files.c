#include "capture/mapped-files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/error.h"
#include "lib/base/timed-task.h"
#include "lib/procfs/descriptors.h"

static constexpr double OPENING_SECONDS = 0.7;
/* The rest is for samplers, reads of /proc and the sandbox. */
static constexpr double DESCRIPTOR_SHARE = 0.5;

struct Opening {
    TimedTask task;
    Target target; /* A copy, which the task fills in. */
};

/* The path may lead anywhere by now, and opening a device or a FIFO has effects. */
static int open_regular(int directory, const char *path, uint64_t resolve)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = resolve};
    auto_fd int handle = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
    struct stat file;
    if (handle < 0 || fstat(handle, &file) < 0 || !S_ISREG(file.st_mode))
        return -1;
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", handle);
    return open(same, O_RDONLY | O_CLOEXEC);
}

static bool holds_mapped_code(int fd, const Memory *memory, const Mapping *mapping)
{
    char in_file[1024];
    char in_memory[sizeof(in_file)];
    ssize_t size = pread(fd, in_file, sizeof(in_file), (off_t)mapping->offset);
    return size > 0 && memory_read(memory, mapping->start, in_memory, (size_t)size) &&
           memcmp(in_file, in_memory, (size_t)size) == 0;
}

static int open_mapped_file(const Target *target, const Mapping *mapping)
{
    const Process *process = target->process;
    g_autofree char *exact =
        g_strcmp0(mapping->path, process->exe) == 0
            ? g_strdup_printf("/proc/%d/exe", process->tid)
            : g_strdup_printf("/proc/%d/map_files/%" G_GINT64_MODIFIER "x-%" G_GINT64_MODIFIER "x",
                              process->tid, mapping->start, mapping->end);
    auto_fd int fd = open_regular(AT_FDCWD, exact, 0);
    if (fd >= 0 || mapping->deleted)
        return fd_steal(&fd);
    /* map_files is root's alone. A mapping's path has no links, unless someone has put one there.
     */
    fd = open_regular(target->root, mapping->path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    return fd >= 0 && holds_mapped_code(fd, &target->memory, mapping) ? fd_steal(&fd) : -1;
}

/* Takes `fd`. A process can map more files than the worker can keep open. */
static MappedFile retain_file(int fd, int descriptor_limit)
{
    if (fd < descriptor_limit)
        return (MappedFile){.fd = fd};
    struct stat file;
    void *image = fstat(fd, &file) < 0
                      ? MAP_FAILED
                      : mmap(nullptr, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    return image == MAP_FAILED ? (MappedFile){.fd = -1}
                               : (MappedFile){-1, image, (size_t)file.st_size};
}

static void open_files(void *data)
{
    Target *target = data;
    const Maps *maps = target->memory.maps;
    int descriptor_limit = descriptors_get_limit(DESCRIPTOR_SHARE);
    for (size_t i = 0; i < maps->count; i++) {
        const Mapping *mapping = &maps->items[i];
        bool is_code = mapping->executable && mapping->inode && memory_is_plain(mapping);
        target->files[i] =
            retain_file(is_code ? open_mapped_file(target, mapping) : -1, descriptor_limit);
        g_atomic_int_inc(&target->file_count);
    }
}

Opening *mapped_files_start(const Target *target)
{
    const Maps *maps = target->memory.maps;
    if (!maps || target->process->is_private)
        return nullptr;
    Opening *opening = g_new(Opening, 1);
    opening->target = *target;
    opening->target.files = g_new(MappedFile, maps->count);
    g_autofree char *root = g_strdup_printf("/proc/%d/root", target->process->tid);
    opening->target.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    opening->task = timed_task_start(OPENING_SECONDS, open_files, &opening->target);
    return opening;
}

void mapped_files_finish(Opening *opening, Target *target, Snapshot *snapshot)
{
    if (!opening)
        return;
    target->root = opening->target.root;
    target->files = opening->target.files;
    bool is_finished = timed_task_finish(opening->task);
    target->file_count = g_atomic_int_get(&opening->target.file_count);
    if (is_finished) {
        g_free(opening);
        return;
    }
    snapshot->is_still_in_use = true;
    target->files = g_memdup2(target->files, (size_t)target->file_count * sizeof(MappedFile));
    snapshot_add_gap(snapshot, "some function names", "a file system did not answer in time");
}
