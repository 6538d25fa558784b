#include "lib/procfs/target.h"

#include <sys/mman.h>

#include "lib/base/error.h"

void target_close_files(Target *target)
{
    for (int i = 0; i < target->file_count; i++) {
        fd_clear(&target->files[i].fd);
        if (target->files[i].image)
            (void)munmap(target->files[i].image, target->files[i].size);
    }
    target->file_count = 0;
    g_clear_pointer(&target->files, g_free);
    fd_clear(&target->root);
}

void target_close_handles(Target *target)
{
    target_close_files(target);
    fd_clear(&target->memory.fd);
}
