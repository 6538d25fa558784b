#include <sys/mman.h>

#include "cli/common/capturing.h"
#include "cli/common/output-file.h"
#include "cli/common/output.h"
#include "cli/common/stored.h"
#include "cli/common/target.h"
#include "cli/common/terminal.h"
#include "cli/dump/dump-many.h"
#include "lib/base/error.h"
#include "report/bundle.h"
#include "report/snapshot-file.h"

static char *save_as(const char *name, int bundle, GError **error)
{
    g_autofree char *path = g_canonicalize_filename(name, nullptr);
    return output_file_write_bundle("--output", path, bundle, error) ? g_steal_pointer(&path)
                                                                     : nullptr;
}

static char *save_in_store(const StoreRequest *request, int bundle, GError **error)
{
    g_autoptr(json_t) summary = bundle_read_json(bundle, BUNDLE_SUMMARY, error);
    return summary ? store_add(request, bundle, summary, error) : nullptr;
}

/* A core file can take minutes, so a refusal is found first. */
static bool check_destination(const char *output_path, const StoreRequest *request, GError **error)
{
    return output_path
               ? output_file_check_bundle_path("--output", output_path, error)
               : store_create(request->directory, error) && store_check_quota(request, error);
}

static bool check_snapshot_path(const Arguments *arguments, GError **error)
{
    g_autofree char *path = g_canonicalize_filename(arguments->snapshot, nullptr);
    g_autofree char *output_path =
        arguments->output ? g_canonicalize_filename(arguments->output, nullptr) : nullptr;
    if (g_strcmp0(path, output_path) == 0)
        return fail(error, "--snapshot and --output name the same file");
    return output_file_check_bundle_path("--snapshot", arguments->snapshot, error);
}

static bool save_snapshot(const char *path, int json_fd, GError **error)
{
    auto_fd int compressed = memfd_create("snapshot", MFD_CLOEXEC);
    if (!snapshot_file_compress(json_fd, compressed, error) ||
        !output_file_write_bundle("--snapshot", path, compressed, error))
        return false;
    complain("wrote %s, which holds registers, paths and some raw memory, and any secrets in them; "
             "do not share it in public",
             path);
    return true;
}

bool verb_dump(const Arguments *arguments, GError **error)
{
    if (arguments->job || arguments->tree)
        return dump_many(arguments, error);
    pid_t pid = target_resolve(arguments->target, error);
    if (!pid || (arguments->snapshot && !check_snapshot_path(arguments, error)))
        return false;
    g_autofree char *directory =
        arguments->output ? g_path_get_dirname(arguments->output) : store_directory(false);
    const StoreRequest request = stored_make_request(directory, !arguments->output);
    g_autoptr(GError) without_core = nullptr;
    auto_fd int snapshot_json = -1;
    int *snapshot_fd = arguments->snapshot ? &snapshot_json : nullptr;
    auto_fd int bundle =
        arguments->core && check_destination(arguments->output, &request, &without_core)
            ? capture_with_memory(pid, directory, snapshot_fd, &without_core)
            : -1;
    if (bundle < 0)
        bundle = snapshot_fd ? capture_with_memory(pid, nullptr, snapshot_fd, error)
                             : capture(pid, TASK_DUMP, true, error);
    if (bundle < 0)
        return false;
    progress_clear();
    if (arguments->core && !without_core)
        complain("with --core, the bundle holds raw memory and any secrets in it; do not share it "
                 "in public");
    g_autofree char *path = arguments->output ? save_as(arguments->output, bundle, error)
                                              : save_in_store(&request, bundle, error);
    bool is_saved = (!snapshot_fd ||
                     save_snapshot(arguments->snapshot, snapshot_json, path ? error : nullptr)) &&
                    path;
    /* The report is worth having even when the disk is full. */
    return output_own_bundle(bundle, path, arguments->json, is_saved ? error : nullptr) &&
           is_saved &&
           (!without_core ||
            fail(error,
                 "the bundle has no core file; is the disk full, or does Yama call for sudo? (%s)",
                 without_core->message));
}
