/* System calls by what they do, whatever their number in an ABI. */
#pragma once

#include "lib/abi/probe-records.h"
#include "lib/arch/arch.h"

typedef struct {
    long number; /* Negative outside a system call. */
    enum call_kind kind;
    uint64_t arguments[CALL_ARGUMENTS];
} SystemCall;

/* NULL for a call that libseccomp does not know. */
const char *syscall_name(const Abi *abi, long number);
enum call_kind syscall_kind(const Abi *abi, long number);
/* For a call that programs poll a path with, which argument that is, counting from 1; else 0. */
uint8_t syscall_path_argument(const Abi *abi, long number);
/* futex_waitv is a CALL_FUTEX, but of futex's arguments it shares only the timeout's index. */
bool syscall_is_futex_waitv(const SystemCall *call);
/* Whether it waits on a futex that has the value of a lock with waiters. */
bool syscall_waits_for_contended_word(const SystemCall *call);
/* Whether the call blocks on a futex that a thread or process owns, rather than on a condition. */
bool syscall_waits_for_owner(const SystemCall *call);
