#include "cli/show/symbolize.h"

#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "cli/common/terminal.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/json-spans.h"
#include "lib/base/lazy.h"
#include "lib/ipc/sandbox.h"
#include "report/frames-json.h"
#include "report/verdict-locations.h"
#include "symbolize/debug-files.h"
#include "symbolize/lines.h"
#include "symbolize/symbols.h"

#define DEBUGINFOD(name) LAZY(LIBDEBUGINFOD, debuginfod_##name)
static constexpr double PARSE_TIMEOUT_SECONDS = 300;

/* The frames of one module that lack a source line. */
typedef struct {
    const char *build_id, *name;
    bool lacks_names;
    int fd;
    GHashTable *locations; /* Twice the offset, plus 1 for a return address, to its CodeLocation. */
} UnresolvedModule;

typedef struct {
    json_t *report;
    GPtrArray *threads;  /* Of every process in it. */
    GHashTable *modules; /* Build id to UnresolvedModule. */
    int output_fd;
    GHashTable *renamed; /* The locations already renamed in the verdict. */
} Symbolizer;

static void free_module(void *item)
{
    UnresolvedModule *unresolved = item;
    fd_clear(&unresolved->fd);
    g_hash_table_unref(unresolved->locations);
    g_free(unresolved);
}

/* NULL for a frame that needs nothing, or could not be found by any id. */
static CodeLocation *ensure_location(const Symbolizer *symbolizer, const json_t *frames,
                                     size_t index)
{
    const json_t *frame = json_array_get(frames, index);
    const char *id = json_get_text(frame, "build_id", "");
    if (!*id || id[strspn(id, "0123456789abcdef")] || json_get_text(frame, "file", nullptr) ||
        json_object_get(frame, "inlined") ||
        (index > 0 && json_object_get(json_array_get(frames, index - 1), "inlined")))
        return nullptr;
    UnresolvedModule *unresolved = g_hash_table_lookup(symbolizer->modules, id);
    if (!unresolved) {
        unresolved = g_new(UnresolvedModule, 1);
        *unresolved = (UnresolvedModule){
            g_intern_string(id), g_intern_string(json_get_text(frame, "module", "?")), .fd = -1,
            .locations = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
        g_hash_table_insert(symbolizer->modules, (char *)unresolved->build_id, unresolved);
    }
    unresolved->lacks_names = unresolved->lacks_names || !json_get_text(frame, "function", nullptr);
    const CodeLocation location = {
        .address = g_ascii_strtoull(json_get_text(frame, "address", ""), nullptr, 16),
        .offset = g_ascii_strtoull(json_get_text(frame, "offset", ""), nullptr, 16),
        .module = unresolved->name,
        .build_id = unresolved->build_id,
        .is_return_address = index > 0 && !json_object_get(frame, "signal") &&
                             !json_object_get(json_array_get(frames, index - 1), "signal"),
        .is_frame = true,
    };
    void *key = GSIZE_TO_POINTER(2 * location.offset + location.is_return_address);
    if (!g_hash_table_contains(unresolved->locations, key))
        g_hash_table_insert(unresolved->locations, key, g_memdup2(&location, sizeof(location)));
    return g_hash_table_lookup(unresolved->locations, key);
}

static void add_threads(Symbolizer *symbolizer, const json_t *entry)
{
    const json_t *threads = json_object_get(entry, "threads");
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *frames = json_object_get(json_array_get(threads, i), "frames");
        g_ptr_array_add(symbolizer->threads, json_array_get(threads, i));
        for (size_t j = 0; j < json_array_size(frames); j++)
            (void)ensure_location(symbolizer, frames, j);
    }
}

static int on_download(debuginfod_client *client, long done, long)
{
    progress_show("Fetching names for %s (%ld MB)", (const char *)DEBUGINFOD(get_user_data)(client),
                  done >> 20);
    return 0;
}

/* A download can be gigabytes, so lines alone are not worth one. */
static void find_debug_file(void *, void *item, void *)
{
    UnresolvedModule *unresolved = item;
    g_autofree char *path = debug_file_path(unresolved->build_id);
    unresolved->fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (unresolved->fd >= 0 || !unresolved->lacks_names)
        return;
    debuginfod_client *client =
        *(g_getenv("DEBUGINFOD_URLS") ?: "") ? DEBUGINFOD(begin)() : nullptr;
    int result = -ENOSYS;
    if (client) {
        DEBUGINFOD(set_user_data)(client, (void *)unresolved->name);
        DEBUGINFOD(set_progressfn)(client, on_download);
        result = DEBUGINFOD(find_debuginfo)(client, (const unsigned char *)unresolved->build_id, 0,
                                            nullptr);
        DEBUGINFOD(end)(client);
    }
    progress_clear();
    if ((unresolved->fd = MAX(result, -1)) < 0)
        complain("no names for %s (build id %s): %s", unresolved->name, unresolved->build_id,
                 !client             ? "install its debug package, or set DEBUGINFOD_URLS"
                 : result == -ENOENT ? "the debuginfod servers do not have it"
                                     : g_strerror(-result));
}

static void name_locations(void *, void *item, void *target)
{
    const UnresolvedModule *unresolved = item;
    Module module = {target, unresolved->name, elf_begin(unresolved->fd, ELF_C_READ_MMAP, nullptr),
                     .locations = g_ptr_array_new()};
    if (g_strcmp0(module.build_id = elf_build_id(module.elf), unresolved->build_id) != 0)
        return;
    for (GList *link = g_hash_table_get_values(unresolved->locations); link; link = link->next)
        g_ptr_array_add(module.locations, link->data);
    symbols_name_locations(&module);
    lines_describe_locations(&module);
}

static void append_named_frames(const Symbolizer *symbolizer, json_t *named, json_t *frame,
                                CodeLocation *location)
{
    g_autoptr(json_t) found = location_frames_json(location);
    json_t *outermost = json_array_get(found, json_array_size(found) - 1);
    if (json_get_text(frame, "function", nullptr)) {
        json_object_set(outermost, "function", json_object_get(frame, "function"));
    } else if (location->function && g_hash_table_add(symbolizer->renamed, location)) {
        verdict_rename_location(json_object_get(symbolizer->report, "verdict"), location->module,
                                json_get_text(frame, "offset", ""), location->function);
    }
    json_object_update_missing(outermost, frame);
    json_array_extend(named, found);
}

/* Frees nothing: the process exits next. */
static int write_symbolized_report(void *data)
{
    const Symbolizer *symbolizer = data;
    Target target = {&(Process){}, .memory.fd = -1, .root = open("/", O_RDONLY | O_CLOEXEC)};
    (void)elf_version(EV_CURRENT);
    g_hash_table_foreach(symbolizer->modules, name_locations, &target);
    FOR_EACH(json_t, thread, symbolizer->threads) {
        const json_t *frames = json_object_get(thread, "frames");
        json_t *named = json_array();
        for (size_t i = 0; i < json_array_size(frames); i++) {
            CodeLocation *location = ensure_location(symbolizer, frames, i);
            if (location)
                append_named_frames(symbolizer, named, json_array_get(frames, i), location);
            else
                json_array_append(named, json_array_get(frames, i));
        }
        json_object_set_new(thread, "frames", named);
    }
    const GString *text = json_format(symbolizer->report, false);
    return write(symbolizer->output_fd, text->str, text->len) != (ssize_t)text->len;
}

json_t *symbolize_report(json_t *report, GError **error)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    g_autoptr(GHashTable) modules =
        g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, free_module);
    auto_fd int output_fd = memfd_create("report", MFD_CLOEXEC);
    g_autoptr(GHashTable) renamed = g_hash_table_new(nullptr, nullptr);
    Symbolizer symbolizer = {report, threads, modules, output_fd, renamed};
    const json_t *others = json_object_get(report, "others");
    add_threads(&symbolizer, report);
    for (size_t i = 0; i < json_array_size(others); i++)
        add_threads(&symbolizer, json_array_get(others, i));
    g_hash_table_foreach(modules, find_debug_file, nullptr);

    const Sandbox sandbox = {SANDBOX_NOBODY, SANDBOX_NOBODY, PARSE_TIMEOUT_SECONDS,
                             .step = write_symbolized_report, .is_anonymous = true};
    int result = sandbox_run(&sandbox, &symbolizer, error);
    if (result == SANDBOX_NOT_STARTED)
        return nullptr;
    if (result != 0) {
        fail(error, "a debug file could not be read; show the bundle without --symbolize");
        return nullptr;
    }
    g_autofree char *written = read_file("/proc/self/fd/%d", output_fd);
    g_autoptr(GString) text = g_string_new(written);
    return json_parse_sharing(text, "threads");
}
