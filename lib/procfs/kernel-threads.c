#include "lib/procfs/kernel-threads.h"

#include <string.h>

#include "lib/base/files.h"
#include "lib/model/libraries.h"
#include "lib/procfs/proc.h"

enum {
    KTHREADD_PID = 2
};

char *kernel_frame_parse(const char *symbol)
{
    static const char *const modules[] = {"[nvidia]", "[nvidia_uvm]", "[nvidia_modeset]",
                                          "[nvidia_drm]", nullptr};
    const char *module = strchr(symbol, '[');
    g_autofree char *function = g_strndup(symbol, strcspn(symbol, "+ \t"));
    return module && g_strv_contains(modules, module) ? g_strjoin(" ", function, module, nullptr)
                                                      : g_steal_pointer(&function);
}

/* Lines read "[<0>] name+0x1f/0x80 [module]". */
GPtrArray *kernel_stack_read(pid_t pid, pid_t tid)
{
    g_autofree char *text = read_file("/proc/%d/task/%d/stack", pid, tid);
    GPtrArray *names = text ? g_ptr_array_new_with_free_func(g_free) : nullptr;
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *name = strchr(line, ' ');
        if (name && !g_str_has_prefix(name, " 0x"))
            g_ptr_array_add(names, kernel_frame_parse(name + 1));
    }
    return names;
}

bool kernel_shares_pid_namespace(void)
{
    ProcStat stat;
    return proc_read_stat(KTHREADD_PID, &stat) && stat.is_kernel_thread;
}

GArray *kernel_threads_list(void)
{
    return kernel_shares_pid_namespace() ? proc_children(KTHREADD_PID)
                                         : g_array_new(FALSE, FALSE, sizeof(pid_t));
}

bool task_is_held_in_gpu_driver(pid_t pid)
{
    ProcStat stat;
    g_autoptr(GPtrArray) stack =
        proc_read_stat(pid, &stat) && stat.state == 'D' ? kernel_stack_read(pid, pid) : nullptr;
    return kernel_stack_is_in_gpu_driver(stack);
}
