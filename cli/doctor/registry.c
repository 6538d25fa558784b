#include "cli/doctor/registry.h"

#include <string.h>

#include "cli/doctor/check-results.h"
#include "cli/doctor/libraries.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

static const char *setting(GStrv environment, const char *name)
{
    const char *value = g_environ_getenv(environment, name);
    return value && *value ? value : nullptr;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Appends the files of a directory that end in `suffix`, or `path` itself if it is no directory. */
static void add_files(GPtrArray *files, const char *path, const char *suffix)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, nullptr);
    if (!directory)
        g_ptr_array_add(files, g_strdup(path));
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        if (g_str_has_suffix(name, suffix))
            g_ptr_array_add(files, g_build_filename(path, name, nullptr));
    g_ptr_array_sort(files, compare_paths);
}

static void add_listed(GPtrArray *files, const char *list, const char *suffix)
{
    g_auto(GStrv) paths = g_strsplit(list ?: "", ":", -1);
    for (char **path = paths; *path; path++)
        if (**path)
            add_files(files, *path, suffix);
}

static void check_listed(json_t *check_results, const char *variable, GStrv environment)
{
    g_autofree char *role = g_strdup_printf("The library that %s names", variable);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    add_listed(names, setting(environment, variable), ".so");
    FOR_EACH(char, name, names)
        library_check(check_results, (Library){.name = name, .role = role}, environment);
}

static bool check_opencl_driver(json_t *check_results, const char *file, GStrv environment)
{
    if (!g_str_has_suffix(file, ".icd"))
        return library_check(
            check_results,
            (Library){.name = file, .role = "The OpenCL driver that OCL_ICD_VENDORS names"},
            environment);
    g_autofree char *name = read_file("%s", file);
    g_autofree char *role = g_strdup_printf("The OpenCL driver that %s names", file);
    if (!name || !*name) {
        check_results_add(check_results, LEVEL_BROKEN,
                          "it should hold the name of the driver's library.",
                          "%s is missing, unreadable or empty.", file);
        return false;
    }
    /* Loaders drop only the final newline. */
    if (g_str_has_suffix(name, "\n"))
        name[strlen(name) - 1] = '\0';
    g_autofree char *bare = g_strstrip(g_strdup(name));
    bool is_for_32_bit =
        g_regex_match_simple("(?<![0-9])32(?![0-9])|i[36]86", text_basename(file), 0, 0);
    if (g_str_equal(bare, name))
        return library_check(check_results,
                             (Library){.name = name, .role = role, .may_be_foreign = is_for_32_bit},
                             environment);
    check_results_add(
        check_results, LEVEL_BROKEN, "save it as one line with a Unix line ending.",
        "%s has spaces, blank lines or a carriage return around %s, which loaders take "
        "for part of the name.",
        file, bare);
    return false;
}

static GPtrArray *check_opencl(json_t *check_results, GStrv environment)
{
    const char *directory = setting(environment, "OPENCL_VENDOR_PATH") ?: "/etc/OpenCL/vendors";
    const char *chosen = setting(environment, "OCL_ICD_VENDORS");
    g_autofree char *in_directory =
        chosen && !strchr(chosen, '/') ? g_build_filename(directory, chosen, nullptr) : nullptr;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    if (chosen || g_file_test(directory, G_FILE_TEST_IS_DIR))
        add_files(files, in_directory && g_file_test(in_directory, G_FILE_TEST_EXISTS) ? in_directory : chosen ?: directory, ".icd");
    GPtrArray *sound = g_ptr_array_new_with_free_func(g_free);
    FOR_EACH(char, file, files)
        if (check_opencl_driver(check_results, file, environment))
            g_ptr_array_add(sound, g_strdup(file));
    check_listed(check_results, "OCL_ICD_FILENAMES", environment);
    check_listed(check_results, "OPENCL_LAYERS", environment);
    return sound;
}

/* The directories that the Vulkan loader searches, in its order. */
static void add_standard_manifests(GPtrArray *files, const char *kind, GStrv environment)
{
    const char *home = setting(environment, "HOME") ?: "";
    g_autofree char *config = g_build_filename(home, ".config", nullptr);
    g_autofree char *data = g_build_filename(home, ".local/share", nullptr);
    g_autofree char *list =
        g_strjoin(":", setting(environment, "XDG_CONFIG_HOME") ?: config,
                  setting(environment, "XDG_CONFIG_DIRS") ?: "/etc/xdg", "/etc",
                  setting(environment, "XDG_DATA_HOME") ?: data,
                  setting(environment, "XDG_DATA_DIRS") ?: "/usr/local/share:/usr/share", nullptr);
    g_auto(GStrv) roots = g_strsplit(list, ":", -1);
    for (char **root = roots; *root; root++) {
        g_autofree char *directory = g_build_filename(*root, "vulkan", kind, nullptr);
        if (g_file_test(directory, G_FILE_TEST_IS_DIR))
            add_files(files, directory, ".json");
    }
}

static bool is_enabled(const json_t *layer, GStrv environment)
{
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(layer, "disable_environment"), name, value)
        if (g_environ_getenv(environment, name))
            return false;
    json_object_foreach(json_object_get(layer, "enable_environment"), name, value)
        if (g_strcmp0(g_environ_getenv(environment, name), json_string_value(value)) != 0)
            return false;
    return true;
}

static bool check_manifest(json_t *check_results, const char *file, bool is_alone,
                           GStrv environment)
{
    json_error_t error;
    g_autoptr(json_t) manifest = json_load_file(file, JSON_DISABLE_EOF_CHECK, &error);
    const json_t *layer = json_object_get(manifest, "layer");
    const json_t *entry = layer ?: json_object_get(manifest, "ICD");
    const char *name = json_get_text(entry, "library_path", nullptr);
    if (!manifest)
        check_results_add(check_results, LEVEL_BROKEN,
                          "reinstall its package, or remove what names it.",
                          "The Vulkan manifest %s cannot be read: %s.", file, error.text);
    if (!name || !is_enabled(layer, environment) ||
        g_str_equal(json_get_text(entry, "library_arch", ""), "32"))
        return false;
    g_autofree char *directory = g_path_get_dirname(file);
    g_autofree char *path = strchr(name, '/') && *name != '/'
                                ? g_build_filename(directory, name, nullptr)
                                : g_strdup(name);
    g_autofree char *role =
        g_strdup_printf("The Vulkan %s that %s names", layer ? "layer" : "driver", file);
    /* Manifests for both classes share these directories, and the loader passes over the others. */
    return library_check(check_results,
                         (Library){.name = path, .role = role, .may_be_foreign = !is_alone},
                         environment);
}

static GPtrArray *check_vulkan(json_t *check_results, GStrv environment)
{
    const char *chosen =
        setting(environment, "VK_DRIVER_FILES") ?: setting(environment, "VK_ICD_FILENAMES");
    g_autoptr(GPtrArray) drivers = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) layers = g_ptr_array_new_with_free_func(g_free);
    add_listed(drivers, chosen ?: setting(environment, "VK_ADD_DRIVER_FILES"), ".json");
    if (!chosen)
        add_standard_manifests(drivers, "icd.d", environment);
    add_standard_manifests(layers, "implicit_layer.d", environment);
    GPtrArray *sound = g_ptr_array_new_with_free_func(g_free);
    FOR_EACH(char, file, drivers)
        if (check_manifest(check_results, file, drivers->len == 1, environment))
            g_ptr_array_add(sound, g_strdup(file));
    FOR_EACH(char, file, layers)
        check_manifest(check_results, file, false, environment);
    return sound;
}

const Api apis[API_COUNT] = {
    {"OpenCL", "libOpenCL.so.1", "OCL_ICD_VENDORS", check_opencl},
    {"Vulkan", "libvulkan.so.1", "VK_DRIVER_FILES", check_vulkan},
};

GPtrArray *registry_check(json_t *check_results, const Api *api, GStrv environment)
{
    g_autofree char *role = g_strdup_printf("The %s loader", api->name);
    return library_check(check_results,
                         (Library){.name = api->loader, .role = role, .is_optional = true},
                         environment)
               ? api->check(check_results, environment)
               : nullptr;
}

void registry_check_others(json_t *check_results, GStrv environment)
{
    static const Library others[] = {
        {"libcuda.so.1", "The CUDA driver", true, false},
        {"libamdhip64.so", "The HIP runtime", true, false},
        {"libGL.so.1", "The OpenGL library", true, false},
        {"libEGL.so.1", "The EGL library", true, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        library_check(check_results, others[i], environment);
}
