#include "lib/procfs/ptrace-sample.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "lib/base/clock.h"
#include "lib/procfs/proc.h"

static constexpr double STOP_SECONDS = 0.25;

typedef struct {
    pid_t tid;
    PtraceSampleKind kind;
    PtraceSample *ptrace_sample;
    int error;
} Visit;

/* Not waitpid: that would also take an exit status that the thread's parent, our caller, needs. */
static bool await_stop(pid_t tid, siginfo_t *reason)
{
    for (double due = monotonic_seconds() + STOP_SECONDS; monotonic_seconds() < due; g_usleep(10))
        if (ptrace(PTRACE_GETSIGINFO, tid, nullptr, reason) == 0)
            return true;
    return false;
}

static bool read_stopped(const Visit *visit)
{
    PtraceSample *ptrace_sample = visit->ptrace_sample;
    ptrace_sample->size =
        visit->kind == PTRACE_SAMPLE_VECTORS ? VECTOR_WORDS * sizeof(uint64_t) : 0;
    if (!arch_ptrace_registers(visit->tid, &ptrace_sample->registers))
        return false;
    if (visit->kind != PTRACE_SAMPLE_STACK)
        return visit->kind != PTRACE_SAMPLE_VECTORS ||
               arch_ptrace_vectors(visit->tid, ptrace_sample->words);
    /* This stops at the stack's end, and cannot reach device memory. */
    const struct iovec ours = {ptrace_sample->words, sizeof(ptrace_sample->words)};
    const struct iovec theirs = {(void *)registers_sp(&ptrace_sample->registers), ours.iov_len};
    ssize_t size = process_vm_readv(visit->tid, &ours, 1, &theirs, 1, 0);
    ptrace_sample->size = (size_t)MAX(size, 0);
    return true;
}

static void *stop_and_read(void *data)
{
    Visit *visit = data;
    siginfo_t reason;
    if (ptrace(PTRACE_SEIZE, visit->tid, nullptr, nullptr) < 0) {
        visit->error = errno;
        return nullptr;
    }
    if (ptrace(PTRACE_INTERRUPT, visit->tid, nullptr, nullptr) < 0 ||
        !await_stop(visit->tid, &reason))
        return nullptr;
    visit->error = read_stopped(visit) ? 0 : EIO;
    bool is_our_stop = reason.si_code >> 8 == PTRACE_EVENT_STOP;
    if (is_our_stop)
        arch_ptrace_undo_interruption(visit->tid);
    /* A signal that came first must still be delivered. */
    (void)ptrace(PTRACE_DETACH, visit->tid, nullptr, (long)(is_our_stop ? 0 : reason.si_signo));
    return nullptr;
}

bool ptrace_take_sample(pid_t tid, PtraceSampleKind kind, PtraceSample *ptrace_sample)
{
    Visit visit = {tid, kind, ptrace_sample, EBUSY};
    ProcStat stat;
    /* The only way to let go of a thread that never stopped is for its tracer to exit. */
    GThread *tracer = proc_read_stat(tid, &stat) && stat.state == 'R'
                          ? g_thread_try_new("tracer", stop_and_read, &visit, nullptr)
                          : nullptr;
    if (tracer)
        g_thread_join(tracer);
    errno = visit.error;
    return visit.error == 0;
}
