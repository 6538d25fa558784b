/* Everything that depends on the CPU architecture. A port adds three files, named after meson's
 * cpu_family, and edits none:
 *
 * - lib/arch/NAME.h defines the ARCH_ macros.
 * - lib/arch/NAME.c defines the functions that are declared here.
 * - probes/NAME.h reads system calls from the kernel's struct pt_regs.
 *
 * The host must be 64-bit and little-endian. The page size is not a constant: use getpagesize. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include ARCH_HEADER

enum {
    MAX_REGISTERS = ARCH_REGISTER_COUNT,
    CALL_ARGUMENTS = 6,
    ABI_COUNT = ARCH_ABI_COUNT,
    VECTOR_WORDS = ARCH_VECTOR_WORDS,
    CODE_WINDOW = ARCH_CODE_WINDOW,
};

/* A bit for each register, by DWARF number. */
typedef uint64_t RegisterMask;

static_assert(MAX_REGISTERS <= 8 * sizeof(RegisterMask));
static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

static inline RegisterMask register_bit(unsigned number)
{
    return (RegisterMask)1 << number;
}

/* A way in which programs use the CPU. Registers go by their DWARF numbers. */
typedef struct {
    int index;
    const char *name;
    const char *dynamic_linker;
    uint32_t seccomp_arch;
    uint16_t elf_machine;
    unsigned word_size;
    unsigned register_count;
    const char *const *register_names;
    unsigned pc, sp, fp;
    /* The DWARF column of the return address: the link register if there is one, else `pc`. */
    unsigned return_address_column;
    RegisterMask callee_saved;
    unsigned call_arguments[CALL_ARGUMENTS];
    unsigned red_zone; /* Live bytes below the stack pointer. */

    /* In a signal frame, from the stack pointer at the trampoline; 0 if not known. */
    unsigned signal_mask_offset, signal_number_offset;
    /* glibc's lock layouts, in bytes. */
    unsigned mutex_kind_offset, mutex_users_offset, rwlock_writer_offset;
    /* An upper bound on the stack frame of glibc's slow path of pthread_mutex_lock. */
    unsigned mutex_lock_frame_size;
    /* glibc's thread descriptor, in bytes. The size is an upper bound. */
    unsigned thread_id_offset, thread_descriptor_size, thread_descriptor_alignment;
} Abi;

typedef struct {
    const Abi *abi;
    RegisterMask known;
    uint64_t value[MAX_REGISTERS];
} Registers;

/* Index 0 is the native ABI, and 1 the 32-bit one. A port that has none gives the native one
 * for both. */
const Abi *abi_get(int index);

static inline bool registers_has(const Registers *registers, unsigned number)
{
    return number < MAX_REGISTERS && (registers->known & register_bit(number));
}

static inline void registers_set(Registers *registers, unsigned number, uint64_t value)
{
    registers->value[number] = registers->abi->word_size == 4 ? (uint32_t)value : value;
    registers->known |= register_bit(number);
}

static inline uint64_t registers_pc(const Registers *registers)
{
    return registers->abi ? registers->value[registers->abi->pc] : 0;
}

static inline uint64_t registers_sp(const Registers *registers)
{
    return registers->abi ? registers->value[registers->abi->sp] : 0;
}

static inline uint64_t strip_return_address(uint64_t saved_word)
{
    return saved_word & ARCH_RETURN_ADDRESS_MASK;
}

/* Reads one word, of the ABI's size, from a process's memory. */
typedef struct {
    bool (*read_word)(const void *source, const Abi *abi, uint64_t address, uint64_t *value);
    const void *source;
} WordReader;

/* Unwinding without call frame information. Each sets `caller` to what would hold if its assumption
 * did; whether the pc is a plausible return address is left to check. */

/* Assumes that the function has not yet changed the stack. */
bool arch_unwind_from_entry(WordReader stack, const Registers *callee, Registers *caller);
/* Assumes that the frame pointer, which must be known, points to the function's frame record. */
bool arch_unwind_by_frame_pointer(WordReader stack, const Registers *callee, Registers *caller);
/* Assumes that the function saved its return address at `slot`. */
bool arch_unwind_from_slot(WordReader stack, const Abi *abi, uint64_t slot, bool has_frame_pointer,
                           Registers *caller);

/* Whether glibc's descriptor of a thread is at `address`. */
bool arch_is_thread_descriptor(WordReader memory, const Abi *abi, uint64_t address);

/* From the kernel's struct pt_regs. Returns the system call entered, or a negative number. */
long arch_registers_from_kernel(const void *saved, Registers *registers);

/* To the elf_gregset_t of a core file, for the native ABI. */
void arch_registers_to_core(const Registers *registers, void *saved);

/* The registers to ask perf for, and how to read them back. */
uint64_t arch_perf_register_mask(void);
void arch_registers_from_perf(const uint64_t *values, bool is_32_bit, Registers *registers);

/* These act on a thread in a ptrace stop. */
bool arch_ptrace_registers(pid_t tid, Registers *registers);
/* The vector and floating-point registers, as VECTOR_WORDS words in no particular order. */
bool arch_ptrace_vectors(pid_t tid, uint64_t *words);
/* If the stop made a system call fail with EINTR, has the kernel repeat the call instead. */
void arch_ptrace_undo_interruption(pid_t tid);

typedef enum {
    CALL_SITE_NONE,
    CALL_SITE_DIRECT,
    CALL_SITE_INDIRECT,
} CallSite;

/* Each of these gets the CODE_WINDOW bytes that end at `address`. */
CallSite arch_call_before(const uint8_t *code, uint64_t address, uint64_t *target);
/* For a call or a linker's stub that goes through a table of addresses: the entry, else 0. */
uint64_t arch_call_slot(const uint8_t *code, uint64_t address);
uint64_t arch_stub_slot(const uint8_t *stub, size_t size, uint64_t stub_address);
bool arch_follows_system_call(const uint8_t *code);
bool arch_follows_clock_read(const uint8_t *code);
bool arch_follows_spin_hint(const uint8_t *code);

/* The counter that programs read for the time, without a system call. */
uint64_t arch_cycle_counter(void);

/* The bytes that a function's prologue reserves below its frame pointer; a lower bound. */
size_t arch_frame_size(const uint8_t *prologue, size_t size);
