#include <glob.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/common/output.h"
#include "cli/common/terminal.h"
#include "cli/doctor/abilities.h"
#include "cli/doctor/check-results.h"
#include "cli/doctor/registry.h"
#include "cli/verbs.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/gpu/inventory.h"
#include "lib/procfs/proc.h"
#include "report/text/api-text.h"

static constexpr double QUERY_SECONDS = 8;
static constexpr double DRIVER_QUERY_SECONDS = 3;

/* The loader starts every driver, so one that hangs or crashes is found by trying each alone. */
static void try_each_driver(json_t *check_results, json_t *platforms, const Api *api,
                            const GPtrArray *drivers, GStrv environment)
{
    FOR_EACH(char, driver, drivers) {
        g_auto(GStrv) alone =
            g_environ_setenv(g_strdupv(environment), api->choice_variable, driver, TRUE);
        g_autoptr(json_t) answer = inventory_query(api->name, alone, DRIVER_QUERY_SECONDS);
        json_array_extend(platforms, json_object_get(answer, "platforms"));
        if (json_object_get(answer, "failed"))
            check_results_add(check_results, LEVEL_BROKEN,
                              "update or remove that driver; if it hangs, read the kernel log.",
                              "With only the driver of %s, %s.", driver,
                              json_get_text(answer, "error", "it failed"));
    }
}

static json_t *check_api(const Api *api, GStrv environment)
{
    json_t *check_results = json_array();
    json_t *platforms = json_array();
    g_autoptr(GPtrArray) drivers = registry_check(check_results, api, environment);
    g_autoptr(json_t) answer =
        drivers ? inventory_query(api->name, environment, QUERY_SECONDS) : nullptr;
    json_array_extend(platforms, json_object_get(answer, "platforms"));
    if (json_object_get(answer, "error"))
        check_results_add(check_results, LEVEL_BROKEN,
                          "check the loader, and the drivers and layers that it is told to load.",
                          "Listing %s devices: %s.", api->name,
                          json_get_text(answer, "error", "?"));
    else if (!drivers && json_array_size(check_results) == 0)
        check_results_add(check_results, LEVEL_NOTE, "install it if a program needs it.",
                          "%s is not installed.", api->loader);
    else if (drivers && json_array_size(platforms) == 0)
        check_results_add(check_results, LEVEL_NOTE,
                          "install your GPU's driver for it if a program needs one.",
                          "The loader finds no %s device.", api->name);
    size_t i;
    const json_t *platform;
    json_array_foreach(platforms, i, platform)
        if (json_array_size(json_object_get(platform, "devices")) == 0)
            check_results_add(check_results, LEVEL_NOTE,
                              "check that driver's own settings, and that its GPU is present.",
                              "%s finds no %s device.", json_get_text(platform, "name", "?"),
                              api->name);
    if (drivers && json_object_get(answer, "failed"))
        try_each_driver(check_results, platforms, api, drivers, environment);
    return json_pack("{ss so sO* so}", "name", api->name, "platforms", platforms, "layers",
                     json_object_get(answer, "layers"), "findings", check_results);
}

static void check_node(json_t *check_results, const char *path)
{
    struct stat node;
    if (stat(path, &node) < 0 || !S_ISCHR(node.st_mode))
        return;
    const struct group *group = getgrgid(node.st_gid);
    g_autofree char *owner = user_name(node.st_uid);
    g_autofree char *facts = g_strdup_printf("%s (mode %04o, %s:%s)", path, node.st_mode & 07777,
                                             owner, group ? group->gr_name : "?");
    g_autofree char *remedy =
        g_strdup_printf("join the group %s and log in again, or give the container access to it.",
                        group ? group->gr_name : "that owns it");
    /* Only display servers need the cards and the mode-setting node. */
    bool is_for_display = strstr(path, "card") || strstr(path, "modeset");
    if (access(path, R_OK | W_OK) == 0)
        check_results_add(check_results, LEVEL_OK, nullptr, "%s", facts);
    else
        check_results_add(check_results, is_for_display ? LEVEL_NOTE : LEVEL_BROKEN, remedy,
                          "You may not open %s.", facts);
}

static json_t *check_nodes(void)
{
    json_t *check_results = json_array();
    glob_t found;
    if (glob("/dev/{dri/*,accel/*,kfd,nvidia*,dxg}", GLOB_BRACE, nullptr, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            check_node(check_results, found.gl_pathv[i]);
    globfree(&found);
    if (json_array_size(check_results) == 0)
        check_results_add(
            check_results, LEVEL_NOTE,
            "if there is a GPU, load its kernel driver, or pass its nodes into the container.",
            "There is no GPU device node, so only software drivers can work.");
    return check_results;
}

static json_t *examine(void)
{
    g_auto(GStrv) environment = g_get_environ();
    json_t *sections = json_array();
    for (size_t i = 0; i < API_COUNT; i++) {
        progress_show("Asking the %s drivers", apis[i].name);
        json_array_append_new(sections, check_api(&apis[i], environment));
    }
    json_t *others = json_array();
    json_t *own = json_array();
    registry_check_others(others, environment);
    abilities_check(own);
    json_array_append_new(sections,
                          json_pack("{ss so}", "name", "Other GPU libraries", "findings", others));
    json_array_append_new(sections,
                          json_pack("{ss so}", "name", "Device nodes", "findings", check_nodes()));
    json_array_append_new(sections, json_pack("{ss so}", "name", "hangwatch", "findings", own));
    return sections;
}

static void append_section(GString *out, const json_t *section)
{
    const json_t *check_results = json_object_get(section, "findings");
    const json_t *platforms = json_object_get(section, "platforms");
    if (json_array_size(check_results) + json_array_size(platforms) == 0)
        return;
    text_line(out, "%s", json_get_text(section, "name", ""));
    platforms_text(out, platforms);
    g_autofree char *layers = json_join(json_object_get(section, "layers"), nullptr, ", ");
    g_autofree char *line = g_strconcat("Layers: ", layers, nullptr);
    if (*layers)
        text_paragraph(out, 2, line);
    check_results_format(out, check_results);
    g_string_append_c(out, '\n');
}

bool verb_doctor(const Arguments *arguments, GError **error)
{
    g_autoptr(json_t) sections = examine();
    GString *text = g_string_new(nullptr);
    size_t broken = 0;
    size_t i;
    const json_t *section;
    json_array_foreach(sections, i, section) {
        g_autoptr(json_t) found = check_results_have_failure(json_object_get(section, "findings"));
        broken += json_array_size(found);
        append_section(text, section);
    }
    if (broken == 0)
        text_line(text, "Nothing is broken.");
    if (arguments->json) {
        g_autoptr(json_t) all = json_pack("{sb sO}", "ok", broken == 0, "sections", sections);
        g_string_free(text, TRUE);
        text = json_format(all, true);
    }
    if (!arguments->json)
        terminal_colour(text);
    return output_text(text, error) && (broken == 0 || fail(error, "%zu thing%s broken", broken,
                                                            broken == 1 ? " is" : "s are"));
}
