#include "lib/arch/syscalls.h"

#include <glib.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <string.h>
#include <sys/syscall.h>

static const char *const names_of_kind[CALL_KINDS] = {
    [CALL_EVENT_LOOP] = " epoll_wait epoll_pwait epoll_pwait2 ",
    [CALL_POLL] = " poll ppoll ppoll_time64 ",
    [CALL_SELECT] = " select _newselect pselect6 pselect6_time64 ",
    [CALL_READ] = " read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg accept accept4 ",
    [CALL_WRITE] = " write writev pwrite64 pwritev pwritev2 sendto sendmsg sendmmsg sendfile ",
    [CALL_IOCTL] = " ioctl ",
    [CALL_FUTEX] = " futex futex_time64 futex_waitv ",
    [CALL_SLEEP] = " nanosleep clock_nanosleep clock_nanosleep_time64 ",
    [CALL_PAUSE] = " pause rt_sigsuspend sigsuspend ",
    [CALL_SIGNAL_WAIT] = " rt_sigtimedwait rt_sigtimedwait_time64 ",
    [CALL_CHILD_WAIT] = " wait4 waitid waitpid ",
    [CALL_SPAWN] = " vfork clone clone3 ",
    [CALL_FILE_LOCK] = " flock fcntl fcntl64 ",
    [CALL_YIELD] = " sched_yield ",
    [CALL_CLOCK] = " clock_gettime clock_gettime64 gettimeofday time times getrusage ",
    [CALL_RESTART] = " restart_syscall ",
    [CALL_LOOKUP] = (" stat lstat stat64 lstat64 newfstatat fstatat64 statx access faccessat "
                     "faccessat2 readlink readlinkat "),
    [CALL_TRIVIAL] = " rt_sigreturn sigreturn rt_sigprocmask getpid gettid getppid getcpu ",
};

typedef struct {
    bool resolved;
    char *name;
    enum call_kind kind;
} Call;

static const Call *resolve(const Abi *abi, long number)
{
    static Call calls[ABI_COUNT][MAX_CALL_NUMBER];
    static const Call unknown = {.kind = CALL_OTHER};
    if (number < 0 || number >= MAX_CALL_NUMBER)
        return &unknown;

    Call *call = &calls[abi->index][number];
    if (call->resolved)
        return call;
    call->name = seccomp_syscall_resolve_num_arch(abi->seccomp_arch, (int)number);
    g_autofree char *word = g_strdup_printf(" %s ", call->name ?: "?");
    for (int kind = 0; kind < CALL_KINDS; kind++)
        if (names_of_kind[kind] && strstr(names_of_kind[kind], word))
            call->kind = kind;
    call->resolved = true;
    return call;
}

const char *syscall_name(const Abi *abi, long number)
{
    return resolve(abi, number)->name;
}

enum call_kind syscall_kind(const Abi *abi, long number)
{
    return resolve(abi, number)->kind;
}

uint8_t syscall_path_argument(const Abi *abi, long number)
{
    const Call *call = resolve(abi, number);
    if (!call->name ||
        (call->kind != CALL_LOOKUP &&
         !g_strv_contains((const char *[]){"open", "openat", "mkdir", "mkdirat", nullptr},
                          call->name)))
        return 0;
    return g_strv_contains((const char *[]){"stat", "lstat", "stat64", "lstat64", "access",
                                            "readlink", "open", "mkdir", nullptr},
                           call->name)
               ? 1
               : 2;
}

bool syscall_is_futex_waitv(const SystemCall *call)
{
    /* Calls added since Linux 5.1 have the same number in the 32-bit and 64-bit ABIs. */
    return call->number == SYS_futex_waitv;
}

bool syscall_waits_for_contended_word(const SystemCall *call)
{
    return call->kind == CALL_FUTEX && (uint32_t)call->arguments[2] == 2;
}

bool syscall_waits_for_owner(const SystemCall *call)
{
    if (call->kind != CALL_FUTEX || syscall_is_futex_waitv(call))
        return call->kind == CALL_FILE_LOCK;
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)call->arguments[2];
    bool is_join = !(call->arguments[1] & FUTEX_PRIVATE_FLAG) && expected > 1;
    return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 || is_join || expected == 2 ||
           expected == 3 || (expected & FUTEX_WAITERS);
}
