#include "lib/gpu/inventory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/child.h"
#include "lib/base/error.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/gpu/devices.h"

enum {
    ANSWER_LIFE_SECONDS = 86400,
    /* A query that is stuck in a driver is not joined by another this soon. */
    FAILURE_LIFE_SECONDS = 600,
};

json_t *inventory_query(const char *api, GStrv environment, double seconds)
{
    g_autofree char *program = helper_path("helpers/query", "hangwatch-query");
    g_auto(ChildResult) result =
        child_run((const char *[]){program, api, nullptr}, environment, seconds, false);
    json_t *answer = json_loads(result.output, 0, nullptr);
    if (answer)
        return answer;
    g_autofree char *detail =
        result.has_timed_out ? text_duration(seconds) : exit_status_text(result.status);
    return json_pack(
        "{so sb}", "error",
        json_text_take(g_strconcat(
            result.has_timed_out ? "the query gave no answer in " : "the query ", detail, nullptr)),
        "failed", true);
}

/* The loaders' variables change the answer, so they are part of the name. */
static char *cache_path(const char *api)
{
    g_autofree char *directory = runtime_directory();
    g_auto(GStrv) environment = g_get_environ();
    guint hash = 0;
    for (char **setting = environment; *setting; setting++)
        if (g_pattern_match_simple("OCL_*", *setting) || g_pattern_match_simple("VK_*", *setting) ||
            g_pattern_match_simple("LD_LIBRARY_PATH=*", *setting))
            hash += g_str_hash(*setting);
    return g_strdup_printf("%s/%s-%08x.json", directory, api, hash);
}

json_t *inventory_recall(const char *api, double seconds)
{
    g_autofree char *path = cache_path(api);
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    struct stat file = {};
    /* Of many captures at once, one asks and the others read its answer. */
    (void)flock(fd, LOCK_EX);
    (void)fstat(fd, &file);
    g_autoptr(json_t) kept = json_loadfd(fd, 0, nullptr);
    if (kept && time(nullptr) - file.st_mtime <
                    (json_object_get(kept, "failed") ? FAILURE_LIFE_SECONDS : ANSWER_LIFE_SECONDS))
        return g_steal_pointer(&kept);
    /* The loader starts every driver, and each opens its devices. */
    if (gpu_driver_has_suspended_device(nullptr))
        return g_steal_pointer(&kept)
                   ?: json_pack("{ss}", "error", "a GPU is asleep, and the query would wake it");
    json_t *answer = inventory_query(api, nullptr, seconds);
    if (ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0)
        (void)json_dumpfd(answer, fd, 0);
    return answer;
}
