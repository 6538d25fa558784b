#include "lib/base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"

static constexpr double SHORT_TIMEOUT_SECONDS = 0.02;

static int return_argument(void *status)
{
    return GPOINTER_TO_INT(status);
}

static int pause_until_killed(void *)
{
    return pause();
}

static void test_wait_gives_the_exit_status(void)
{
    int status = 0;
    g_assert_true(
        child_wait(child_start_function(return_argument, GINT_TO_POINTER(7)), INFINITY, &status));
    g_assert_cmpint(status, ==, W_EXITCODE(7, 0));
}

static void test_wait_times_out_and_kill_reaps(void)
{
    pid_t pid = child_start_function(pause_until_killed, nullptr);
    double deadline = monotonic_seconds() + SHORT_TIMEOUT_SECONDS;
    g_assert_false(child_wait(pid, deadline, nullptr));
    g_assert_cmpfloat(monotonic_seconds(), >=, deadline);
    g_assert_true(child_kill(pid, INFINITY));
    g_assert_cmpint(waitpid(pid, nullptr, WNOHANG), ==, -1);
}

static void test_wait_needs_no_descriptor(void)
{
    struct rlimit original;
    g_assert_no_errno(getrlimit(RLIMIT_NOFILE, &original));
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, original.rlim_max}));
    test_wait_gives_the_exit_status();
    test_wait_times_out_and_kill_reaps();
    g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &original));
}

static void test_wait_returns_if_sigchld_is_ignored(void)
{
    (void)signal(SIGCHLD, SIG_IGN);
    int status = -1;
    g_assert_true(child_wait(child_start_function(return_argument, nullptr), INFINITY, &status));
    g_assert_cmpint(status, ==, -1);
    (void)signal(SIGCHLD, SIG_DFL);
}

typedef struct {
    pid_t tracee;
    int result_fd;
} Tracing;

static int trace_without_waiting(void *data)
{
    const Tracing *tracing = data;
    bool is_attached = ptrace(PTRACE_SEIZE, tracing->tracee, nullptr, nullptr) == 0;
    return write(tracing->result_fd, &is_attached, sizeof(is_attached)) < 0 || pause();
}

/* Like one that is stuck in the kernel, a child cannot be reaped until its tracer has waited. */
static void test_kill_does_not_block_on_an_unreapable_child(void)
{
    int ends[2];
    g_assert_no_errno(pipe2(ends, O_CLOEXEC));
    auto_fd int read_end = ends[0];
    auto_fd int write_end = ends[1];
    g_assert_false(fd_wait_readable(read_end, monotonic_seconds() + SHORT_TIMEOUT_SECONDS));
    g_assert_cmpint(errno, ==, EAGAIN);

    pid_t tracee = child_start_function(pause_until_killed, nullptr);
    pid_t tracer = child_start_function(trace_without_waiting, &(Tracing){tracee, write_end});
    bool is_attached = false;
    g_assert_true(fd_wait_readable(read_end, INFINITY));
    g_assert_no_errno((int)read(read_end, &is_attached, sizeof(is_attached)));
    if (is_attached)
        g_assert_false(child_kill(tracee, SHORT_TIMEOUT_SECONDS));
    else
        g_test_skip("PTRACE_SEIZE of a sibling is not permitted");
    g_assert_true(child_kill(tracer, INFINITY));
    g_assert_true(child_kill(tracee, INFINITY));
}

static void test_run_keeps_output_and_status(void)
{
    const char *script[] = {"/bin/sh", "-c", "echo out; echo error >&2; exit 3", nullptr};
    g_auto(ChildResult) finished = child_run(script, nullptr, INFINITY, true);
    g_assert_cmpstr(finished.output, ==, "out\nerror\n");
    g_assert_cmpint(finished.status, ==, W_EXITCODE(3, 0));
    g_assert_false(finished.has_timed_out);

    g_auto(ChildResult) killed = child_run((const char *[]){"/bin/sleep", "600", nullptr}, nullptr,
                                           SHORT_TIMEOUT_SECONDS, false);
    g_assert_true(killed.has_timed_out);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/child/status", test_wait_gives_the_exit_status);
    g_test_add_func("/child/timeout", test_wait_times_out_and_kill_reaps);
    g_test_add_func("/child/no-descriptor", test_wait_needs_no_descriptor);
    g_test_add_func("/child/sigchld-ignored", test_wait_returns_if_sigchld_is_ignored);
    g_test_add_func("/child/unreapable", test_kill_does_not_block_on_an_unreapable_child);
    g_test_add_func("/child/run", test_run_keeps_output_and_status);
    return g_test_run();
}
