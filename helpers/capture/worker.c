#include "helpers/capture/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "capture/context.h"
#include "capture/polling.h"
#include "diagnose/diagnose.h"
#include "diagnose/loops.h"
#include "helpers/capture/analysis.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/ipc/channel.h"
#include "lib/ipc/worker.h"
#include "lib/procfs/proc.h"
#include "report/bundle.h"
#include "report/store.h"

/* With more threads than this, loading the probes costs less than reading /proc for each. */
static constexpr int MANY_THREADS = 40;
static constexpr int USUAL_DESCRIPTORS = 1024;
/* What a capture keeps of each thread, with the copy of its stack. */
static constexpr int BYTES_PER_THREAD = 10000;

static const CaptureAdvisor advisor = {loop_examine, diagnose_working_threads};

static Analysis try_stacks(CaptureSession *session, const Request *request, Probes *probes,
                           GError **error)
{
    session_clear(session);
    session_init(session, request, &advisor, probes);
    if (!session_capture_stacks(session, error))
        return ANALYSIS_FAILED;
    return analyse(session, PRODUCT_STACKS, -1, error);
}

static bool make_stacks(CaptureSession *session, const Request *request, int thread_count,
                        Probes **probes, GError **error)
{
    if (!*probes && thread_count > MANY_THREADS)
        *probes = probes_load(PROBES_READ, nullptr);
    Analysis result = try_stacks(session, request, *probes, error);
    if (result == ANALYSIS_DONE_BY_GUESSING && !*probes &&
        (*probes = probes_load(PROBES_READ, nullptr)))
        result = try_stacks(session, request, *probes, error);
    return result != ANALYSIS_FAILED;
}

/* It bears only on how soon a hang is saved. */
static void find_polled_peers(CaptureSession *session)
{
    FOR_EACH(Process, process, session->snapshot.processes)
        if (!process->is_private)
            polling_find_peers(session->holders, process);
}

static bool is_worth_saving(CaptureSession *session, GError **error)
{
    find_polled_peers(session);
    if (analyse(session, PRODUCT_SUMMARY, -1, error) == ANALYSIS_FAILED)
        return false;
    DiagnosisSummary summary;
    if (!analysis_read_summary(WORKER_OUTPUT_FD, &session->snapshot, &summary))
        return fail(error, "the analysis of pid %d gave an invalid finding", session->request->pid);
    channel_send(WORKER_CHANNEL_FD,
                 json_pack("{so}", "finding", diagnosis_summary_to_json(&summary)));
    g_autoptr(json_t) answer = channel_receive(WORKER_CHANNEL_FD, WORKER_DEADLINE_SECONDS);
    return json_is_true(json_object_get(answer, "save"));
}

static void send_log_message(const char *message)
{
    (void)channel_wait_for_room(WORKER_CHANNEL_FD, 1);
    channel_send(WORKER_CHANNEL_FD, json_pack("{so}", "log", json_text(message)));
}

static bool make_bundle(CaptureSession *session, const Request *request, Probes **probes,
                        int snapshot_fd, char **path, GError **error)
{
    g_autoptr(GError) refusal = nullptr;
    if (!*probes && request->task == TASK_DUMP)
        *probes = probes_load(PROBES_CAPTURE, &refusal);
    probes_trace_calls(*probes, true);
    session_init(session, request, &advisor, *probes);
    /* Tracing ends when we exit: detaching can take longer than all the rest. */
    if (!session_capture_all(session, error) ||
        (request->task != TASK_DUMP && !is_worth_saving(session, error)))
        return !*error;

    if (!*probes)
        snapshot_add_gap(&session->snapshot, "ioctl and signal counts", "%s",
                         geteuid() ? "needs root"
                         : refusal ? refusal->message
                                   : request->probes_failure);
    if (request->with_snapshot)
        find_polled_peers(session);
    context_gather(session);
    if (analyse(session, PRODUCT_BUNDLE, snapshot_fd, error) == ANALYSIS_FAILED)
        return false;
    if (!request->store)
        return true;
    const StoreRequest storing = {request->store, request->limits, geteuid() ?: request->reader,
                                  request->task != TASK_DUMP, send_log_message};
    g_autoptr(json_t) summary = bundle_read_json(WORKER_OUTPUT_FD, BUNDLE_SUMMARY, error);
    *path = summary ? store_save(&storing, WORKER_OUTPUT_FD, summary, error) : nullptr;
    return *path != nullptr;
}

/* Faulting small pages in would be a third of the time for a process with many threads. */
static void prepare_heap(size_t size)
{
    enum {
        HUGE_PAGE = 2 << 20,
        MOST = 32 << 20
    };
    if (size < HUGE_PAGE)
        return;
    (void)mallopt(M_MMAP_THRESHOLD, MOST);
    (void)mallopt(M_TRIM_THRESHOLD, INT_MAX);
    size = MIN(2 * size, MOST - 2 * HUGE_PAGE);
    g_autofree void *room = aligned_alloc(HUGE_PAGE, size - size % HUGE_PAGE);
    (void)madvise(room, size - size % HUGE_PAGE, MADV_HUGEPAGE);
}

static void prepare_process(void)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigset_t none;
    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, nullptr);
    (void)signal(SIGCHLD, SIG_DFL);
    /* Mapping a heap for each short-lived thread costs more than sharing one. */
    (void)mallopt(M_ARENA_MAX, 1);
    /* A descriptor for each of thousands of libraries, or of running threads. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Once there are threads, each doubling of the table waits 10 ms or more for every CPU. */
    (void)close(fcntl(WORKER_OUTPUT_FD, F_DUPFD, USUAL_DESCRIPTORS - 1));
}

int capture_serve(void)
{
    prepare_process();
    g_autoptr(json_t) message = channel_receive(WORKER_CHANNEL_FD, 0);
    Request request;
    if (!request_from_json(message, &request)) {
        complain("this program is run by hangwatch and hangwatchd; try 'hangwatch dump PID'");
        return EXIT_MISUSE;
    }

    g_autoptr(Probes) probes = request.lent_fd_count
                                   ? probes_borrow(WORKER_FIRST_LENT_FD, request.lent_fd_count)
                                   : nullptr;
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = nullptr;
    [[maybe_unused]] g_autoptr(json_t) history = request.history;
    auto_fd int snapshot_fd = request.with_snapshot ? memfd_create("snapshot", MFD_CLOEXEC) : -1;
    ProcStat stat = {};
    (void)proc_read_stat(request.pid, &stat);
    prepare_heap((size_t)stat.thread_count * BYTES_PER_THREAD);
    /* It is cleared after the answer, which need not wait for that. */
    g_auto(CaptureSession) session = {};
    bool wants_stacks = request.task == TASK_STACKS_TEXT || request.task == TASK_STACKS_JSON;
    bool is_done = wants_stacks
                       ? make_stacks(&session, &request, stat.thread_count, &probes, &error)
                       : make_bundle(&session, &request, &probes, snapshot_fd, &path, &error);
    channel_send_with_fd(WORKER_CHANNEL_FD,
                         is_done ? json_pack("{sb so}", "done", true, "bundle", json_text(path))
                                 : json_pack("{so}", "error", json_text(error->message)),
                         snapshot_fd);
    return !is_done;
}
