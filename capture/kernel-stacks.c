#include "capture/kernel-stacks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "capture/isolation.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/procfs/kernel-threads.h"

void kernel_stacks_read(Snapshot *snapshot, Process *process, bool all)
{
    FOR_EACH(Thread, thread, process->threads) {
        const ThreadState *state = &thread->last;
        bool matters = all || state->state == 'D' || state->call.kind == CALL_IOCTL;
        if (thread->kernel_frames || !matters || state->state == 'R' || thread_has_exited(state))
            continue;
        thread->kernel_frames = kernel_stack_read(process->pid, thread->tid);
        if (!thread->kernel_frames && (errno == EACCES || errno == EPERM)) {
            snapshot_add_gap(snapshot, "kernel stacks", "needs root");
            return;
        }
    }
}

/* Replies with a string for each address that has a symbol. */
static void look_up_symbols(const void *arguments, GByteArray *reply)
{
    const GArray *addresses = *(const GArray *const *)arguments;
    g_autofree char *symbols = read_file("/proc/kallsyms");
    g_autofree uint64_t *starts = g_new0(uint64_t, addresses->len);
    g_autofree const char **found = g_new0(const char *, addresses->len);
    char *rest = symbols;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16);
        for (guint i = 0; strlen(line) > 3 && i < addresses->len; i++)
            if (start > starts[i] && start <= g_array_index(addresses, uint64_t, i)) {
                starts[i] = start;
                found[i] = line + 3;
            }
    }
    for (guint i = 0; i < addresses->len; i++)
        if (found[i])
            g_byte_array_append(reply, (const guint8 *)found[i], (guint)strlen(found[i]) + 1);
}

GPtrArray *kernel_stack_from_addresses(const GArray *addresses)
{
    g_autoptr(GByteArray) symbols =
        isolation_call_once(look_up_symbols, &addresses, sizeof(addresses));
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (size_t at = 0; symbols && at < symbols->len; at += strlen((char *)symbols->data + at) + 1)
        g_ptr_array_add(names, kernel_frame_parse((char *)symbols->data + at));
    return names;
}
