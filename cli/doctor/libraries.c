#include "cli/doctor/libraries.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "cli/doctor/check-results.h"
#include "lib/arch/arch.h"
#include "lib/base/child.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/model/libraries.h"

static constexpr double TRACE_SECONDS = 5;
#define CLASS_REMEDY "put a 64-bit build there, or take its folder off the search path."

/* What the linker printed, by library name. */
typedef struct {
    GHashTable *found;   /* To its path. */
    GHashTable *skipped; /* To the first file of that name that has the wrong class. */
    GPtrArray *missing;
    char *complaint;
} Trace;

static void trace_clear(Trace *trace)
{
    g_hash_table_unref(trace->found);
    g_hash_table_unref(trace->skipped);
    g_ptr_array_unref(trace->missing);
    g_free(trace->complaint);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trace, trace_clear)

/* ELFCLASSNONE for anything but an ELF file. */
static int elf_class(const char *path)
{
    unsigned char header[EI_NIDENT];
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return read(fd, header, sizeof(header)) == sizeof(header) &&
                   memcmp(header, ELFMAG, SELFMAG) == 0
               ? header[EI_CLASS]
               : ELFCLASSNONE;
}

static void parse_line(Trace *trace, char *line)
{
    const char *tried = strstr(line, "trying file=");
    char *arrow = *line == '\t' ? strstr(line, " => ") : nullptr;
    bool is_debugging = g_ascii_isdigit(line[strspn(line, " ")]) && strstr(line, ":\t");
    if (tried) {
        tried += strlen("trying file=");
        if (elf_class(tried) == ELFCLASS32 &&
            !g_hash_table_contains(trace->skipped, text_basename(tried)))
            g_hash_table_insert(trace->skipped, g_strdup(text_basename(tried)), g_strdup(tried));
    } else if (arrow) {
        char *name = g_strndup(line + 1, (size_t)(arrow - line - 1));
        const char *path = arrow + strlen(" => ");
        const char *address = g_strrstr(path, " (0x");
        if (address)
            g_hash_table_insert(trace->found, name, g_strndup(path, (size_t)(address - path)));
        else
            g_ptr_array_add(trace->missing, name);
    } else if (*line && *line != '\t' && !is_debugging && !trace->complaint &&
               !strstr(line, "no version information")) {
        trace->complaint = g_strdup(line);
    }
}

static Trace trace_loading(const char *path, const char *preload, GStrv environment)
{
    g_auto(GStrv) settings = g_environ_unsetenv(g_strdupv(environment), "LD_DEBUG_OUTPUT");
    settings = g_environ_setenv(settings, "LD_TRACE_LOADED_OBJECTS", "1", TRUE);
    settings = g_environ_setenv(settings, "LD_DEBUG", "libs", TRUE);
    settings = g_environ_setenv(settings, "LD_PRELOAD", preload, TRUE);
    g_auto(ChildResult) result = child_run(
        (const char *[]){abi_get(0)->dynamic_linker, path, nullptr}, settings, TRACE_SECONDS, true);
    Trace trace = {g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                   g_ptr_array_new_with_free_func(g_free), nullptr};
    char *rest = result.output;
    for (char *line; (line = strsep(&rest, "\n"));)
        parse_line(&trace, line);
    return trace;
}

/* The linker passes over a file of the other class. That is as meant in the system's own
 * directories, and where the search path lists a directory for each class. */
static bool is_meant_for_others(const char *skipped, const char *used, GStrv environment)
{
    g_autofree char *used_directory = g_path_get_dirname(used);
    g_auto(GStrv) directories =
        g_strsplit_set(g_environ_getenv(environment, "LD_LIBRARY_PATH") ?: "", ":;", -1);
    for (char **directory = directories; *directory; directory++) {
        g_autofree char *whole = g_canonicalize_filename(*directory, nullptr);
        if (g_str_equal(whole, used_directory) || g_str_equal(*directory, used_directory))
            return true;
    }
    return g_str_has_prefix(skipped, "/usr/lib") || g_str_has_prefix(skipped, "/lib");
}

static void check_skipped(json_t *check_results, const Trace *trace, const char *name,
                          GStrv environment)
{
    const char *skipped = g_hash_table_lookup(trace->skipped, name);
    const char *used = g_hash_table_lookup(trace->found, name);
    if (skipped && !(used && is_meant_for_others(skipped, used, environment)))
        check_results_add(
            check_results, LEVEL_BROKEN, CLASS_REMEDY,
            "%s has the wrong ELF class: it is 32-bit (ELFCLASS32), and 64-bit programs "
            "cannot load it.%s%s%s",
            skipped, used ? " They get " : "", used ?: "", used ? " instead." : "");
}

static bool check_dependencies(json_t *check_results, const Trace *trace, const char *role,
                               const char *path, GStrv environment)
{
    FOR_EACH(char, name, trace->missing) {
        check_results_add(check_results, LEVEL_BROKEN,
                          "install the package that has it, or add its folder to LD_LIBRARY_PATH.",
                          "%s, %s, needs %s, which is not found.", role, path, name);
        check_skipped(check_results, trace, name, environment);
    }
    if (trace->complaint)
        check_results_add(check_results, LEVEL_BROKEN,
                          "reinstall it, or install a build that was made for this system.",
                          "%s, %s, cannot be loaded: %s", role, path, trace->complaint);
    return trace->missing->len == 0 && !trace->complaint;
}

static char *search(json_t *check_results, Library library, GStrv environment)
{
    g_autofree char *self = read_link("/proc/self/exe");
    g_auto(Trace) trace = trace_loading(self, library.name, environment);
    const char *path = g_hash_table_lookup(trace.found, library.name);
    bool was_skipped = g_hash_table_contains(trace.skipped, library.name);
    bool is_absent = !trace.complaint || strstr(trace.complaint, "cannot open shared object");
    if (!library.may_be_foreign || path)
        check_skipped(check_results, &trace, library.name, environment);
    if (!path && !was_skipped && !is_absent && !library.may_be_foreign)
        check_results_add(check_results, LEVEL_BROKEN,
                          "reinstall it, or remove the damaged file from the search path.",
                          "%s, %s, cannot be loaded: %s", library.role, library.name,
                          trace.complaint);
    else if (!path && !was_skipped && is_absent && !library.is_optional)
        check_results_add(check_results, LEVEL_BROKEN,
                          "install it, add its folder to LD_LIBRARY_PATH, or remove what names it.",
                          "%s, %s, is not found.", library.role, library.name);
    return g_strdup(path);
}

bool library_check(json_t *check_results, Library library, GStrv environment)
{
    g_autofree char *path = strchr(library.name, '/') ? g_strdup(library.name)
                                                      : search(check_results, library, environment);
    if (!path)
        return false;
    if (access(path, R_OK) < 0) {
        check_results_add(check_results, LEVEL_BROKEN, "install it, or remove what names it.",
                          "%s, %s, is %s.", library.role, path,
                          errno == ENOENT ? "missing" : "not readable");
        return false;
    }
    if (elf_class(path) == ELFCLASS32) {
        if (!library.may_be_foreign)
            check_results_add(check_results, LEVEL_BROKEN, "name a 64-bit build of it instead.",
                              "%s, %s, has the wrong ELF class: it is 32-bit (ELFCLASS32).",
                              library.role, path);
        return false;
    }
    g_auto(Trace) trace = trace_loading(path, "", environment);
    return check_dependencies(check_results, &trace, library.role, path, environment);
}

void program_check(json_t *check_results, const char *path, GStrv environment)
{
    if (elf_class(path) != ELFCLASS64)
        return;
    g_auto(Trace) trace = trace_loading(path, "", environment);
    /* The linker's complaint about a static program says nothing of why that failed. */
    if (g_hash_table_size(trace.found) > 0 || trace.missing->len > 0 ||
        (trace.complaint && strstr(trace.complaint, "error while loading")))
        check_dependencies(check_results, &trace, "The program", path, environment);
    GHashTableIter each;
    g_hash_table_iter_init(&each, trace.found);
    for (void *name; g_hash_table_iter_next(&each, &name, nullptr);)
        if (gpu_runtime_find(name))
            check_skipped(check_results, &trace, name, environment);
}
