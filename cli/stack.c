#include "cli/common/capturing.h"
#include "cli/common/output.h"
#include "cli/common/target.h"
#include "cli/verbs.h"
#include "lib/base/error.h"

bool verb_stack(const Arguments *arguments, GError **error)
{
    pid_t pid = target_resolve(arguments->target, error);
    if (!pid)
        return false;
    Task task = arguments->json ? TASK_STACKS_JSON : TASK_STACKS_TEXT;
    auto_fd int result = capture(pid, task, true, error);
    if (result < 0)
        return false;
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(result, FALSE, error);
    if (!file)
        return false;
    const char *bytes = g_mapped_file_get_contents(file);
    gsize size = g_mapped_file_get_length(file);
    return arguments->json ? output_bytes(bytes, size, error)
                           : output_paged(g_string_new_len(bytes, (gssize)size), error);
}
