/* Kernel stacks, and the kernel's own threads. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* The function in `symbol`, which reads "name+0x1f/0x80 [module]" or as in kallsyms. NVIDIA's open
 * modules use generic function names, so their frames keep the " [module]" suffix. */
char *kernel_frame_parse(const char *symbol);
/* An array of function names, innermost first; NULL with errno set if it cannot be read. No kernel
 * address is ever kept. */
GPtrArray *kernel_stack_read(pid_t pid, pid_t tid);

/* Whether the pids in the kernel's messages are those of /proc. */
bool kernel_shares_pid_namespace(void);
/* An array of pids; empty in a container. */
GArray *kernel_threads_list(void);
/* Whether a thread, of the kernel or of a process, is in state D inside a GPU driver just now. */
bool task_is_held_in_gpu_driver(pid_t pid);
