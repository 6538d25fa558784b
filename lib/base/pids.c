#include "lib/base/pids.h"

#include "lib/base/each.h"

bool pids_contain(const GArray *pids, pid_t pid)
{
    FOR_EACH_VALUE(pid_t, listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

void pids_add(GArray **pids, pid_t pid)
{
    if (!*pids)
        *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    if (!pids_contain(*pids, pid))
        g_array_append_val(*pids, pid);
}
