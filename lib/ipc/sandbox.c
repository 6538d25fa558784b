#include "lib/ipc/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/arch/arch.h"
#include "lib/base/child.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"

/* The 16-bit -1, which account tools refuse to assign. */
static constexpr uid_t ANONYMOUS_ID = 65535;

/* The child's first message, which it writes before it parses anything. */
typedef struct {
    char error[160]; /* Empty on success. */
} StartReport;

static bool check_call(long result, const char *call, GError **error)
{
    return result >= 0 || fail_errno(error, "cannot start the sandbox: %s failed", call);
}

/* libseccomp returns a negated errno. */
static bool check_seccomp_call(int result, const char *call, GError **error)
{
    errno = -result;
    return check_call(result, call, error);
}

static bool set_capabilities(uint32_t mask, GError **error)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = mask, .permitted = mask}};
    return check_call(syscall(SYS_capset, &self, sets), "capset", error);
}

static bool set_ids(uid_t user, gid_t group, GError **error)
{
    return check_call(setgroups(0, nullptr), "setgroups", error) &&
           check_call(setresgid(group, group, group), "setresgid", error) &&
           check_call(setresuid(user, user, user), "setresuid", error);
}

/* These calls return the previous id and report no failure, so each is checked by a second. */
static bool set_file_system_ids(uid_t user, gid_t group, GError **error)
{
    (void)setfsgid(group);
    (void)setfsuid(user);
    bool has_group = (gid_t)setfsgid(group) == group;
    bool has_user = (uid_t)setfsuid(user) == user;
    errno = EPERM;
    return check_call(has_group ? 0 : -1, "setfsgid", error) &&
           check_call(has_user ? 0 : -1, "setfsuid", error);
}

static bool change_user(const Sandbox *sandbox, GError **error)
{
    if (geteuid() != 0 || sandbox->user == 0)
        return true;
    if (!sandbox->is_anonymous)
        return set_ids(sandbox->user, sandbox->group, error);
    return check_call(prctl(PR_SET_KEEPCAPS, 1), "prctl(PR_SET_KEEPCAPS)", error) &&
           set_ids(ANONYMOUS_ID, ANONYMOUS_ID, error) &&
           set_capabilities(CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID), error) &&
           set_file_system_ids(sandbox->user, sandbox->group, error);
}

static bool drop_privileges(const Sandbox *sandbox, GError **error)
{
    return change_user(sandbox, error) && set_capabilities(0, error) &&
           check_call(prctl(PR_SET_DUMPABLE, 0), "prctl(PR_SET_DUMPABLE)", error) &&
           check_call(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl(PR_SET_NO_NEW_PRIVS)",
                      error) &&
           check_call(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl(PR_SET_PDEATHSIG)", error);
}

/* Keeps a limit that is lower already. */
static bool lower_limit(int resource, rlim_t maximum, const char *call, GError **error)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    (void)getrlimit(resource, &limit);
    limit = (struct rlimit){MIN(limit.rlim_max, maximum), MIN(limit.rlim_max, maximum)};
    return check_call(setrlimit(resource, &limit), call, error);
}

static bool limit_resources(GError **error)
{
    /* The sanitizer reserves terabytes. */
#ifdef __SANITIZE_ADDRESS__
    constexpr rlim_t MAX_MEMORY = RLIM_INFINITY;
#else
    constexpr rlim_t MAX_MEMORY = 8ULL << 30;
#endif
    /* A hint, not a restriction: short of memory, the kernel is to take this process before any
     * that it watches. */
    auto_fd int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(score, "1000", strlen("1000"));
    return lower_limit(RLIMIT_DATA, MAX_MEMORY, "setrlimit(RLIMIT_DATA)", error) &&
           lower_limit(RLIMIT_CORE, 0, "setrlimit(RLIMIT_CORE)", error);
}

static bool restrict_calls(GError **error)
{
    static const int allowed[] = {
        SCMP_SYS(read),       SCMP_SYS(pread64),     SCMP_SYS(write),      SCMP_SYS(lseek),
        SCMP_SYS(close),      SCMP_SYS(fstat),       SCMP_SYS(newfstatat), ARCH_SANDBOX_CALLS,
        SCMP_SYS(mmap),       SCMP_SYS(munmap),      SCMP_SYS(mremap),     SCMP_SYS(mprotect),
        SCMP_SYS(madvise),    SCMP_SYS(brk),         SCMP_SYS(futex),      SCMP_SYS(clock_gettime),
        SCMP_SYS(getpid),     SCMP_SYS(gettid),      SCMP_SYS(uname),      SCMP_SYS(rt_sigreturn),
        SCMP_SYS(exit_group), SCMP_SYS(sigaltstack),
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return fail(error, "cannot start the sandbox: seccomp_init failed");
    int result =
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
                         SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY));
    for (size_t i = 0; result >= 0 && i < G_N_ELEMENTS(allowed); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    /* Without this, the kernel's errors all become ECANCELED. */
    (void)seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    bool is_loaded = check_seccomp_call(result, "seccomp_rule_add", error) &&
                     check_seccomp_call(seccomp_load(filter), "seccomp_load", error);
    seccomp_release(filter);
    return is_loaded;
}

typedef struct {
    const Sandbox *sandbox;
    void *data;
    int answers;
} SandboxTask;

static int run_child(void *data)
{
    const SandboxTask *task = data;
    const Sandbox *sandbox = task->sandbox;
    GError *error = nullptr;
    StartReport report = {};
    if (sandbox->before)
        sandbox->before(task->data);
    if (!limit_resources(&error) || !drop_privileges(sandbox, &error) || !restrict_calls(&error))
        g_strlcpy(report.error, error->message, sizeof(report.error));
    if (write(task->answers, &report, sizeof(report)) < 0 || error)
        return 1;
    int result = sandbox->step(task->data);
    return write(task->answers, &result, sizeof(result)) < 0;
}

static bool read_message(int answers, void *message, size_t size, double deadline)
{
    return fd_wait_readable(answers, deadline) && read(answers, message, size) == (ssize_t)size;
}

static int wait_for_result(const Sandbox *sandbox, int answers, GError **error)
{
    double deadline = monotonic_seconds() + sandbox->seconds;
    StartReport report;
    int result;
    if (!read_message(answers, &report, sizeof(report), deadline))
        fail(error, "cannot start the sandbox: it was killed, or was not ready within %g s",
             sandbox->seconds);
    else if (*report.error)
        fail(error, "%s", report.error);
    else
        return read_message(answers, &result, sizeof(result), deadline)
                   ? MAX(result, SANDBOX_FAILED)
                   : SANDBOX_FAILED;
    return SANDBOX_NOT_STARTED;
}

int sandbox_run(const Sandbox *sandbox, void *data, GError **error)
{
    /* The answer comes sooner than the exit, which has all that memory to give back first. */
    int ends[2];
    if (!check_call(pipe2(ends, O_CLOEXEC), "pipe2", error))
        return SANDBOX_NOT_STARTED;
    auto_fd int answers = ends[0];
    pid_t child = child_start_function(run_child, &(SandboxTask){sandbox, data, ends[1]});
    bool is_forked = check_call(child, "fork", error);
    close(ends[1]);
    if (!is_forked)
        return SANDBOX_NOT_STARTED;
    int result = wait_for_result(sandbox, answers, error);
    /* Whatever it has been made to do, it must not go on writing. */
    if (sandbox->is_in_haste || result < 0) {
        (void)child_kill(child, 0);
        return result;
    }
    return child_kill(child, sandbox->seconds) ? result : SANDBOX_FAILED;
}
