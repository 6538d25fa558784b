#include "cli/dump/dump-many.h"

#include "cli/common/capturing.h"
#include "cli/common/members.h"
#include "cli/common/output.h"
#include "cli/common/stored.h"
#include "cli/common/target.h"
#include "cli/common/terminal.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/procfs/proc.h"
#include "report/bundle.h"
#include "report/text/job-text.h"

enum {
    /* Enough to see a node's ranks at the same moment, and one user's share of the daemon. */
    MAX_CONCURRENT = 16
};

typedef struct {
    pid_t pid;
    json_t *summary; /* NULL if the capture failed. Its "bundle" is null if saving did. */
    GError *error;
} Dump;

static void dump_clear(void *item)
{
    Dump *dump = item;
    json_decref(dump->summary);
    g_clear_error(&dump->error);
}

static void dump_one(void *item, void *request)
{
    static int count;
    Dump *dump = item;
    progress_show("Dumping process %d", g_atomic_int_add(&count, 1) + 1);
    auto_fd int bundle = capture(dump->pid, TASK_DUMP, false, &dump->error);
    if (bundle < 0)
        return;
    g_autoptr(json_t) summary = bundle_read_json(bundle, BUNDLE_SUMMARY, &dump->error);
    g_autofree char *path = summary ? store_add(request, bundle, summary, &dump->error) : nullptr;
    if (!summary)
        return;
    dump->summary = json_pack("{so}", "bundle", json_text(path));
    static const char *const shown[] = {"pid", "name", "kind", "summary", "time", "job"};
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
        json_object_set(dump->summary, shown[i], json_object_get(summary, shown[i]));
}

static GArray *dump_all(const GArray *pids, StoreRequest *request)
{
    GArray *dumps = g_array_new(FALSE, FALSE, sizeof(Dump));
    g_array_set_clear_func(dumps, dump_clear);
    FOR_EACH_VALUE(pid_t, pid, pids)
        g_array_append_vals(dumps, &(Dump){.pid = *pid}, 1);
    GThreadPool *pool = g_thread_pool_new(dump_one, request, MAX_CONCURRENT, FALSE, nullptr);
    FOR_EACH_VALUE(Dump, dump, dumps)
        g_thread_pool_push(pool, dump, nullptr);
    g_thread_pool_free(pool, FALSE, TRUE);
    return dumps;
}

static GString *summaries_text(const json_t *summaries)
{
    GString *out = g_string_new(nullptr);
    for (size_t i = 0; i < json_array_size(summaries); i++) {
        const json_t *summary = json_array_get(summaries, i);
        const char *kind = json_get_text(summary, "kind", "?");
        g_autofree char *job = job_info_text(json_object_get(summary, "job"));
        text_line(out, "%s (pid %lld)%s%s: %s", json_get_text(summary, "name", "?"),
                  json_get_int(summary, "pid"), *job ? ", " : "", job,
                  g_str_equal(kind, "none") ? "no hang found" : kind);
        text_line(out, "  %s", json_get_text(summary, "bundle", "not saved"));
    }
    return out;
}

static bool report_dumps(const GArray *dumps, bool as_json, GError **error)
{
    g_autoptr(json_t) summaries = json_array();
    unsigned failures = 0;
    progress_clear();
    FOR_EACH_VALUE(Dump, dump, dumps) {
        if (dump->summary)
            json_array_append(summaries, dump->summary);
        if (dump->error && (dump->summary || proc_live_thread(dump->pid))) {
            complain("pid %d: %s", dump->pid, dump->error->message);
            failures++;
        }
    }
    if (!failures && json_array_size(summaries) == 0)
        return fail(error, "the processes exited before they could be dumped");
    if (!(as_json ? output_json(summaries, error) : output_text(summaries_text(summaries), error)))
        return false;
    return !failures || fail(error, "%u of %u processes were not dumped", failures, dumps->len);
}

static GArray *find_members(const Arguments *arguments, GError **error)
{
    if (arguments->job)
        return members_of_slurm_job(arguments->job, error);
    pid_t root = target_resolve(arguments->target, error);
    return root ? members_of_tree(root) : nullptr;
}

bool dump_many(const Arguments *arguments, GError **error)
{
    g_autoptr(GArray) pids = find_members(arguments, error);
    if (!pids)
        return false;
    g_autofree char *directory = arguments->output
                                     ? g_canonicalize_filename(arguments->output, nullptr)
                                     : store_directory(false);
    if (arguments->output &&
        (g_mkdir_with_parents(directory, 0777) < 0 || access(directory, W_OK) < 0))
        return fail_errno(error, "cannot write in %s (give --output a folder)", directory);
    if (!store_create(directory, error))
        return false;
    StoreRequest request = stored_make_request(directory, !arguments->output);
    g_autoptr(GArray) dumps = dump_all(pids, &request);
    return report_dumps(dumps, arguments->json, error);
}
