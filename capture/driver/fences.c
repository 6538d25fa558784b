#include "capture/driver/fences.h"

#include <linux/dma-buf.h>
#include <linux/sync_file.h>
#include <sys/ioctl.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/timed-task.h"
#include "lib/gpu/ioctls.h"
#include "lib/procfs/access.h"

static constexpr double QUERY_SECONDS = 0.2;

enum {
    MAX_FENCES = 16,
    MAX_FILES = 256
};

typedef struct {
    pid_t pid;
    unsigned count;
    int fds[MAX_FILES];
    GArray *pending;
} Query;

static void add_pending(Query *query, int theirs)
{
    auto_fd int file = access_descriptor(query->pid, theirs);
    struct dma_buf_export_sync_file export = {.flags = DMA_BUF_SYNC_RW, .fd = -1};
    auto_fd int exported =
        ioctl(file, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &export) == 0 ? export.fd : -1;
    struct sync_fence_info fences[MAX_FENCES] = {};
    struct sync_file_info info = {.num_fences = MAX_FENCES, .sync_fence_info = (uintptr_t)fences};
    if (ioctl(exported >= 0 ? exported : file, SYNC_IOC_FILE_INFO, &info) < 0)
        return;
    for (unsigned i = 0; i < info.num_fences; i++) {
        Fence fence = {.fd = theirs};
        g_snprintf(fence.name, sizeof(fence.name), "%.32s:%.32s", fences[i].driver_name,
                   fences[i].obj_name);
        if (fences[i].status == 0)
            g_array_append_val(query->pending, fence);
    }
}

static void ask_all(void *data)
{
    Query *query = data;
    for (unsigned i = 0; i < query->count; i++)
        add_pending(query, query->fds[i]);
}

/* With `only`, of that one file. NULL if the answer is late. */
static GArray *find_pending(const Process *process, const Descriptor *only)
{
    Query *query = g_new(Query, 1);
    *query = (Query){process->pid, .pending = g_array_new(FALSE, FALSE, sizeof(Fence))};
    FOR_EACH_VALUE(Descriptor, file, process->descriptors)
        if ((!only || file == only) && descriptor_has_fences(file) && query->count < MAX_FILES)
            query->fds[query->count++] = file->fd;
    if (!timed_task_run(QUERY_SECONDS, ask_all, query))
        return nullptr;
    g_autofree Query *answered = query;
    return answered->pending;
}

void fences_read_wait(const Process *process, const Descriptor *file, DeviceWait *wait)
{
    g_autoptr(GArray) pending = find_pending(process, file);
    wait->is_sync_file = descriptor_is_anonymous(file, "sync_file");
    if (pending && pending->len > 0)
        wait->fence_name = g_intern_string(g_array_index(pending, Fence, 0).name);
}

void fences_list_pending(Process *process)
{
    process->fences = find_pending(process, nullptr);
}
