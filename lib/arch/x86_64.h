/* x86-64's compile-time constants. Include it as ARCH_HEADER, which the build defines. The BPF
 * programs include it too. */
#pragma once

/* The native ABI, and i386. */
#define ARCH_ABI_COUNT 2
/* One more than the highest DWARF number of a register that is tracked. */
#define ARCH_REGISTER_COUNT 17
/* The size of the kernel's struct pt_regs, in 64-bit words. */
#define ARCH_SAVED_REGISTER_WORDS 21
/* Enough for the XSAVE area. */
#define ARCH_VECTOR_WORDS 2048
/* The bytes before an address that hold the previous instruction, for those that are decoded. */
#define ARCH_CODE_WINDOW 8
/* The bits of a saved return address that are the address, and not a signature. */
#define ARCH_RETURN_ADDRESS_MASK (~0ULL)
/* The system calls that the sandbox needs and that glibc makes differently elsewhere. */
#define ARCH_SANDBOX_CALLS SCMP_SYS(readlink)
