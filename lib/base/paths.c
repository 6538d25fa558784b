#include "lib/base/paths.h"

#include <fcntl.h>

#include "lib/base/files.h"

/* Our programs are one or two directories below the top. */
static char *find_own_file(const char *installed_directory, const char *build_directory,
                           const char *name)
{
    g_autofree char *self = read_link("/proc/self/exe");
    g_autofree char *directory = g_path_get_dirname(self ?: ".");
    const char *const ways[][2] = {{"..", installed_directory},
                                   {"..", build_directory},
                                   {"../..", installed_directory},
                                   {"../..", build_directory}};
    for (size_t i = 0;; i++) {
        const char *const *way = ways[i % G_N_ELEMENTS(ways)];
        g_autofree char *path = g_build_filename(directory, way[0], way[1], name, nullptr);
        if (i == G_N_ELEMENTS(ways) || access(path, F_OK) == 0)
            return g_canonicalize_filename(path, nullptr);
    }
}

char *helper_path(const char *build_directory, const char *name)
{
    return find_own_file(HELPER_DIR, build_directory, name);
}

char *daemon_path(void)
{
    return find_own_file("bin", "daemon", "hangwatchd");
}

char *data_directory(void)
{
    g_autofree char *manifest =
        find_own_file("share", "agent", "vulkan/implicit_layer.d/hangwatch.json");
    return g_canonicalize_filename("../../..", manifest);
}

char *runtime_directory(void)
{
    char *directory =
        g_build_filename(geteuid() == 0 ? "/run" : g_get_user_runtime_dir(), "hangwatch", nullptr);
    (void)g_mkdir_with_parents(directory, 0700);
    return directory;
}
