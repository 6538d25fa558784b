#include "cli/common/output.h"
#include "cli/common/service.h"
#include "cli/common/target.h"
#include "cli/verbs.h"
#include "lib/base/error.h"

bool verb_watch(const Arguments *arguments, GError **error)
{
    pid_t pid = target_resolve(arguments->target, error);
    if (!pid || !service_watch(pid, error))
        return false;
    g_autoptr(json_t) result = json_pack("{si sb}", "pid", pid, "watched", true);
    if (arguments->json)
        return output_json(result, error);
    complain("the daemon now watches pid %d", pid);
    return true;
}
