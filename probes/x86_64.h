/* How the probes read a system call on x86-64. Include it as ARCH_PROBES_HEADER, which the build
 * defines. */
#pragma once

#include <linux/types.h>

struct pt_regs {
    unsigned long bx, cx, si, di, orig_ax, sp;
    __u16 cs;
} __attribute__((preserve_access_index));

#define IOCTL_ENTRY "__x64_sys_ioctl"
#define IOCTL_ENTRY_32 "__ia32_compat_sys_ioctl"
#define IOCTL_NUMBER 16
#define IOCTL_NUMBER_32 54
#define USER32_CS 0x23

static inline int call_is_32_bit(const struct pt_regs *regs)
{
    return regs->cs == USER32_CS;
}

static inline unsigned long call_number(const struct pt_regs *regs)
{
    return regs->orig_ax;
}

/* With KASAN; else half of this. */
#define MAX_KERNEL_STACK_SIZE 32768

/* False if the task entered the kernel for an interrupt or an exception. */
static inline int call_is_open(const struct pt_regs *regs)
{
    return (long)regs->orig_ax >= 0;
}

static inline __u64 call_stack_pointer(const struct pt_regs *regs)
{
    return regs->sp;
}

static inline int call_is_ioctl(const struct pt_regs *regs)
{
    return call_number(regs) == (call_is_32_bit(regs) ? IOCTL_NUMBER_32 : IOCTL_NUMBER);
}

/* The verifier needs each field's offset to be a constant, so both are loaded, then one chosen. */
static inline __u64 call_argument(const struct pt_regs *regs, int index)
{
    volatile __u32 narrow = index == 0 ? regs->bx : regs->cx;
    volatile __u64 wide = index == 0 ? regs->di : regs->si;
    return call_is_32_bit(regs) ? narrow : wide;
}
