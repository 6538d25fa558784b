#include "helpers/capture/analysis.h"

#include "capture/isolation.h"
#include "capture/private-peers.h"
#include "capture/secrets.h"
#include "diagnose/diagnose.h"
#include "helpers/capture/archiving.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/ipc/sandbox.h"
#include "lib/ipc/worker.h"
#include "lib/model/serialization/snapshot-json.h"
#include "lib/procfs/access.h"
#include "lib/procfs/proc.h"
#include "report/bundle-members.h"
#include "report/phrases.h"
#include "report/report-json.h"
#include "report/text/report-text.h"
#include "symbolize/driver-digest.h"
#include "symbolize/frames.h"

/* Each try asks less of files that may be corrupt, huge, or on a file system that hangs. */
typedef enum {
    WITH_LINES,
    WITH_NAMES,
    WITH_MEMORY_ONLY,
    WITH_NO_FRAMES,
} Depth;

static constexpr double ANALYSIS_SECONDS = 4;

typedef struct {
    CaptureSession *session;
    Product product;
    Depth depth;
    bool has_core;
    int snapshot_fd;
} Job;

static void close_privileged_handles(void *data)
{
    const Job *job = data;
    close(WORKER_CHANNEL_FD);
    access_renounce();
    isolation_close_sockets();
    probes_free(job->session->probes);
    FOR_EACH(Target, target, job->session->targets) {
        if (target->process->is_private)
            target_close_handles(target);
        if (job->depth >= WITH_MEMORY_ONLY)
            target_close_files(target);
    }
}

static Analysis write_output(GString *text)
{
    g_autoptr(GString) owned = text;
    return write(WORKER_OUTPUT_FD, owned->str, owned->len) == (ssize_t)owned->len ? ANALYSIS_DONE
                                                                                  : ANALYSIS_FAILED;
}

static bool lacked_registers(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads) {
        const Stack *stack = &thread->stack;
        bool is_sure = stack->is_complete || thread_has_exited(&thread->last);
        FOR_EACH_VALUE(Frame, frame, stack->frames)
            is_sure = is_sure && !frame->is_guessed;
        if (!is_sure &&
            (!stack->memory || !registers_has(&stack->registers, stack->registers.abi->fp)))
            return true;
    }
    return false;
}

static Analysis write_stacks(const CaptureSession *session)
{
    secrets_redact_names(session->snapshot.processes->pdata[0]);
    const json_t *report = report_of_stacks(&session->snapshot, secrets_get_redactor());
    Analysis result =
        write_output(session->request->task == TASK_STACKS_JSON ? json_format(report, true)
                                                                : report_text(report));
    return result == ANALYSIS_DONE && lacked_registers(session->snapshot.processes->pdata[0])
               ? ANALYSIS_DONE_BY_GUESSING
               : result;
}

static void describe_location(const Graph *graph, Process *process, DiagnosisSummary *summary)
{
    if (process->is_private)
        return;
    secrets_redact_names(process);
    g_autofree char *name = phrase_process(process);
    g_autofree char *link = phrase_link(graph_get_main_node(graph, process), process);
    g_autofree char *text = redact_text(secrets_get_redactor(), link, TEXT_CODE);
    g_snprintf(summary->main_thread_text, sizeof(summary->main_thread_text), "%s: %s", name, text);
}

/* Not json_format, which rounds real numbers. */
static bool write_snapshot(const Snapshot *snapshot, int fd)
{
    const char *text = json_dumps(snapshot_to_json(snapshot), JSON_COMPACT);
    return text && write(fd, text, strlen(text)) == (ssize_t)strlen(text);
}

/* Frees nothing: the process exits next. */
static int produce(void *data)
{
    const Job *job = data;
    CaptureSession *session = job->session;
    FOR_EACH(Target, target, session->targets) {
        if (!target->process->is_private && job->depth != WITH_NO_FRAMES)
            frames_resolve(&session->snapshot, target, job->depth == WITH_LINES);
        if (job->product == PRODUCT_BUNDLE &&
            target->process == snapshot_get_subject(&session->snapshot) &&
            !target->process->is_private)
            driver_digest(&session->snapshot, target);
    }
    if (job->product == PRODUCT_STACKS)
        return write_stacks(session);

    const Diagnosis *diagnosis = diagnose(&session->snapshot);
    if (job->product == PRODUCT_SUMMARY) {
        DiagnosisSummary summary = diagnosis_summarize(diagnosis);
        if (session->request->wants_location)
            describe_location(&diagnosis->graph, session->snapshot.processes->pdata[0], &summary);
        return write_output(json_format(diagnosis_summary_to_json(&summary), false));
    }
    FOR_EACH(Process, process, session->snapshot.processes)
        if (process->is_private)
            process_conceal(process);
    if (job->snapshot_fd >= 0 && !write_snapshot(&session->snapshot, job->snapshot_fd))
        return ANALYSIS_FAILED;
    json_t *report = report_of_diagnosis(diagnosis, secrets_get_redactor());
    return members_write_report(WORKER_OUTPUT_FD, &session->snapshot, report,
                                secrets_get_redactor(), session->request->reader, job->has_core)
               ? ANALYSIS_DONE
               : ANALYSIS_FAILED;
}

/* Root's programs keep its id, without capabilities, to reach debug files in its directories; but
 * not those in a container. */
static void choose_user(const CaptureSession *session, Sandbox *sandbox)
{
    const Process *subject = snapshot_get_subject(&session->snapshot);
    uid_t reader = session->request->reader;
    /* What root asks for holds more than the process's user may see. */
    sandbox->is_anonymous = reader == 0;
    if (subject->is_private) {
        sandbox->user = reader;
        sandbox->group = SANDBOX_NOBODY;
        return;
    }
    g_autofree char *ours = read_link("/proc/self/ns/mnt");
    g_autofree char *hosts = read_link("/proc/1/ns/mnt");
    g_autofree char *theirs = read_link("/proc/%d/ns/mnt", subject->tid);
    sandbox->user = (uid_t)proc_field_number(subject->status, "Uid", 10);
    sandbox->group = (gid_t)proc_field_number(subject->status, "Gid", 10);
    if (sandbox->user == 0 && g_strcmp0(theirs, ours) != 0 && g_strcmp0(theirs, hosts) != 0)
        sandbox->user = sandbox->group = SANDBOX_NOBODY;
}

static bool empty_file(int fd)
{
    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0;
}

Analysis analyse(CaptureSession *session, Product product, int snapshot_fd, GError **error)
{
    static const char *const losses[] = {[WITH_LINES] = "source lines",
                                         [WITH_NAMES] = "some function names",
                                         [WITH_MEMORY_ONLY] = "user stacks",
                                         [WITH_NO_FRAMES] = "everything"};
    Sandbox sandbox = {.seconds = ANALYSIS_SECONDS,
                       .before = close_privileged_handles,
                       .step = produce,
                       .is_in_haste = product == PRODUCT_STACKS};
    if (!private_peers_check_owners(error))
        return ANALYSIS_FAILED;
    choose_user(session, &sandbox);
    g_autoptr(Core) core = session->request->with_core
                               ? core_prepare(session->targets->pdata[0], &session->snapshot)
                               : nullptr;
    Job job = {session, product, product == PRODUCT_BUNDLE ? WITH_LINES : WITH_NAMES,
               core != nullptr, snapshot_fd};
    for (; job.depth <= WITH_NO_FRAMES; job.depth++) {
        if (!empty_file(WORKER_OUTPUT_FD) || (snapshot_fd >= 0 && !empty_file(snapshot_fd)))
            break;
        int result = sandbox_run(&sandbox, &job, error);
        if (result == ANALYSIS_FAILED)
            break;
        if (result == SANDBOX_NOT_STARTED)
            return ANALYSIS_FAILED;
        if (result != SANDBOX_FAILED && product == PRODUCT_BUNDLE)
            return archiving_make_bundle(WORKER_OUTPUT_FD,
                                         snapshot_get_subject(&session->snapshot)->pid, core, error)
                       ? ANALYSIS_DONE
                       : ANALYSIS_FAILED;
        if (result != SANDBOX_FAILED)
            return result == ANALYSIS_DONE_BY_GUESSING ? ANALYSIS_DONE_BY_GUESSING : ANALYSIS_DONE;
        snapshot_add_gap(&session->snapshot, losses[job.depth],
                         "reading them failed or took too long");
    }
    fail(error, "cannot analyse pid %d; set HANGWATCH_DEBUG=1 to see why", session->request->pid);
    return ANALYSIS_FAILED;
}

bool analysis_read_summary(int fd, const Snapshot *snapshot, DiagnosisSummary *summary)
{
    g_autoptr(json_t) json = lseek(fd, 0, SEEK_SET) == 0 ? json_loadfd(fd, 0, nullptr) : nullptr;
    if (!diagnosis_summary_from_json(json, summary))
        return false;
    for (size_t i = 0; i < summary->other_count; i++)
        if (!snapshot_find(snapshot, summary->others[i]))
            return false;
    return snapshot_find(snapshot, summary->filed_under) != nullptr;
}
