#include <asm/perf_regs.h>
#include <elf.h>
#include <errno.h>
#include <glib.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "lib/arch/arch.h"

#define BIT(n) (1U << (n))
static constexpr int USER32_CS = 0x23;
static constexpr int USER_CS = 0x33;
/* The kernel repeats a call that returns this, unless a signal handler runs first. */
static constexpr int ERESTARTNOHAND = 514;

static const char *const names_64[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
                                       "r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip"};
static const char *const names_32[] = {"eax", "ecx", "edx", "ebx", "esp",
                                       "ebp", "esi", "edi", "eip"};

static_assert(G_N_ELEMENTS(names_64) == MAX_REGISTERS);
static_assert(offsetof(struct user_regs_struct, fs_base) ==
              ARCH_SAVED_REGISTER_WORDS * sizeof(uint64_t));

static const Abi abis[ABI_COUNT] = {
    {
        .index = 0,
        .name = "x86-64",
        .dynamic_linker = "/lib64/ld-linux-x86-64.so.2",
        .seccomp_arch = SCMP_ARCH_X86_64,
        .elf_machine = EM_X86_64,
        .word_size = 8,
        .register_count = G_N_ELEMENTS(names_64),
        .register_names = names_64,
        .pc = 16,
        .sp = 7,
        .fp = 6,
        .return_address_column = 16,
        .callee_saved = BIT(3) | BIT(6) | BIT(12) | BIT(13) | BIT(14) | BIT(15),
        .call_arguments = {5, 4, 1, 10, 8, 9},
        .red_zone = 128,
        .signal_mask_offset = 296,
        .signal_number_offset = 304,
        .mutex_users_offset = 12,
        .mutex_kind_offset = 16,
        .rwlock_writer_offset = 24,
        .mutex_lock_frame_size = 192,
        .thread_id_offset = 0x2d0,
        .thread_descriptor_size = 2432,
        .thread_descriptor_alignment = 64,
    },
    {
        .index = 1,
        .name = "i386",
        .dynamic_linker = "/lib/ld-linux.so.2",
        .seccomp_arch = SCMP_ARCH_X86,
        .elf_machine = EM_386,
        .word_size = 4,
        .register_count = G_N_ELEMENTS(names_32),
        .register_names = names_32,
        .pc = 8,
        .sp = 4,
        .fp = 5,
        .return_address_column = 8,
        .callee_saved = BIT(3) | BIT(5) | BIT(6) | BIT(7),
        .call_arguments = {3, 1, 2, 6, 7, 5},
        .mutex_kind_offset = 12,
        .mutex_users_offset = 16,
        .rwlock_writer_offset = 28,
        .mutex_lock_frame_size = 192,
        .thread_id_offset = 0x68,
        .thread_descriptor_size = 2432,
        .thread_descriptor_alignment = 64,
    },
};

const Abi *abi_get(int index)
{
    return &abis[index];
}

/* A call pushes the return address, so it is just below the caller's stack pointer. */
static bool pop_return_address(WordReader stack, uint64_t slot, Registers *caller)
{
    const Abi *abi = caller->abi;
    uint64_t address;
    if (!stack.read_word(stack.source, abi, slot, &address))
        return false;
    registers_set(caller, abi->pc, address);
    registers_set(caller, abi->sp, slot + abi->word_size);
    return true;
}

/* A prologue pushes the frame pointer first, so it is just below the return address. */
static bool restore_frame_pointer(WordReader stack, uint64_t return_slot, Registers *caller)
{
    const Abi *abi = caller->abi;
    uint64_t saved;
    if (!stack.read_word(stack.source, abi, return_slot - abi->word_size, &saved))
        return false;
    registers_set(caller, abi->fp, saved);
    return true;
}

bool arch_unwind_from_entry(WordReader stack, const Registers *callee, Registers *caller)
{
    *caller = *callee;
    return pop_return_address(stack, registers_sp(callee), caller);
}

bool arch_unwind_by_frame_pointer(WordReader stack, const Registers *callee, Registers *caller)
{
    uint64_t slot = callee->value[callee->abi->fp] + callee->abi->word_size;
    *caller = (Registers){.abi = callee->abi};
    return restore_frame_pointer(stack, slot, caller) && pop_return_address(stack, slot, caller);
}

bool arch_unwind_from_slot(WordReader stack, const Abi *abi, uint64_t slot, bool has_frame_pointer,
                           Registers *caller)
{
    *caller = (Registers){.abi = abi};
    if (has_frame_pointer)
        (void)restore_frame_pointer(stack, slot, caller);
    return pop_return_address(stack, slot, caller);
}

/* It starts with the thread control block, whose first and third words point to itself. */
bool arch_is_thread_descriptor(WordReader memory, const Abi *abi, uint64_t address)
{
    uint64_t first, third;
    return memory.read_word(memory.source, abi, address, &first) && first == address &&
           memory.read_word(memory.source, abi, address + 2 * (uint64_t)abi->word_size, &third) &&
           third == address;
}

static void fill_registers(Registers *registers, const struct user_regs_struct *r, bool is_32_bit)
{
    const uint64_t wide[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
                             r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip};
    const uint64_t narrow[G_N_ELEMENTS(wide)] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp,
                                                 r->rbp, r->rsi, r->rdi, r->rip};
    *registers = (Registers){.abi = &abis[is_32_bit]};
    for (unsigned i = 0; i < registers->abi->register_count; i++)
        registers_set(registers, i, is_32_bit ? narrow[i] : wide[i]);
}

static bool runs_32_bit_code(const struct user_regs_struct *r)
{
    return (uint16_t)r->cs == USER32_CS;
}

long arch_registers_from_kernel(const void *saved, Registers *registers)
{
    /* struct pt_regs is the start of struct user_regs_struct. */
    struct user_regs_struct r = {};
    memcpy(&r, saved, offsetof(struct user_regs_struct, fs_base));
    fill_registers(registers, &r, runs_32_bit_code(&r));
    return (int)r.orig_rax;
}

void arch_registers_to_core(const Registers *registers, void *saved)
{
    struct user_regs_struct r = {.cs = USER_CS, .orig_rax = ~0ULL};
    unsigned long long *const locations[] = {&r.rax, &r.rdx, &r.rcx, &r.rbx, &r.rsi, &r.rdi,
                                             &r.rbp, &r.rsp, &r.r8,  &r.r9,  &r.r10, &r.r11,
                                             &r.r12, &r.r13, &r.r14, &r.r15, &r.rip};
    for (unsigned i = 0; i < G_N_ELEMENTS(locations); i++)
        *locations[i] = registers_has(registers, i) ? registers->value[i] : 0;
    memcpy(saved, &r, sizeof(r));
}

uint64_t arch_perf_register_mask(void)
{
    return (BIT(PERF_REG_X86_IP + 1) - 1) | (0xffU << PERF_REG_X86_R8);
}

void arch_registers_from_perf(const uint64_t *v, bool is_32_bit, Registers *registers)
{
    const struct user_regs_struct r = {
        .rax = v[0],
        .rbx = v[1],
        .rcx = v[2],
        .rdx = v[3],
        .rsi = v[4],
        .rdi = v[5],
        .rbp = v[6],
        .rsp = v[7],
        .rip = v[8],
        .r8 = v[9],
        .r9 = v[10],
        .r10 = v[11],
        .r11 = v[12],
        .r12 = v[13],
        .r13 = v[14],
        .r14 = v[15],
        .r15 = v[16],
    };
    fill_registers(registers, &r, is_32_bit);
}

bool arch_ptrace_registers(pid_t tid, Registers *registers)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) < 0)
        return false;
    fill_registers(registers, &r, runs_32_bit_code(&r));
    return true;
}

bool arch_ptrace_vectors(pid_t tid, uint64_t *words)
{
    struct iovec buffer = {words, VECTOR_WORDS * sizeof(*words)};
    memset(words, 0, buffer.iov_len);
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &buffer) < 0 &&
        ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &buffer) < 0)
        return false;
    /* The first four words are control state and the last instruction's address. Word 64 says
     * which parts are in use. */
    words[0] = words[1] = words[2] = words[3] = words[64] = 0;
    return true;
}

void arch_ptrace_undo_interruption(pid_t tid)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) < 0 || (int)r.orig_rax < 0 || (int)r.rax != -EINTR)
        return;
    r.rax = (uint64_t)-ERESTARTNOHAND;
    (void)ptrace(PTRACE_SETREGS, tid, nullptr, &r);
}

/* The length of an indirect call that starts with the opcode 0xff and this ModRM byte. */
static int indirect_call_length(uint8_t modrm)
{
    int mode = modrm >> 6;
    int base = modrm & 7;
    if ((modrm & 0x38) != 0x10)
        return 0;
    if (mode == 3)
        return 2;
    int displacement = mode == 1 ? 1 : (mode == 2 || base == 5) ? 4 : 0;
    return 2 + (base == 4) + displacement;
}

static uint64_t relative_to(uint64_t next_instruction, const uint8_t *operand)
{
    int32_t distance;
    memcpy(&distance, operand, sizeof(distance));
    return next_instruction + (uint64_t)(int64_t)distance;
}

CallSite arch_call_before(const uint8_t *code, uint64_t address, uint64_t *target)
{
    const uint8_t *end = code + CODE_WINDOW;
    if (end[-5] == 0xe8) {
        *target = relative_to(address, end - 4);
        return CALL_SITE_DIRECT;
    }
    for (int length = 2; length <= 7; length++)
        if (end[-length] == 0xff && indirect_call_length(end[1 - length]) == length)
            return CALL_SITE_INDIRECT;
    return CALL_SITE_NONE;
}

uint64_t arch_call_slot(const uint8_t *code, uint64_t address)
{
    const uint8_t *call = code + CODE_WINDOW - 6;
    return call[0] == 0xff && call[1] == 0x15 ? relative_to(address, call + 2) : 0;
}

uint64_t arch_stub_slot(const uint8_t *stub, size_t size, uint64_t stub_address)
{
    /* The jump may follow "endbr64" and "bnd". */
    size_t at = size >= 4 && memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    at += at < size && stub[at] == 0xf2;
    return at + 6 <= size && stub[at] == 0xff && stub[at + 1] == 0x25
               ? relative_to(stub_address + at + 6, stub + at + 2)
               : 0;
}

static bool ends_with(const uint8_t *code, const char *instruction)
{
    size_t length = strlen(instruction);
    return memcmp(code + CODE_WINDOW - length, instruction, length) == 0;
}

bool arch_follows_system_call(const uint8_t *code)
{
    return ends_with(code, "\x0f\x05") || ends_with(code, "\xcd\x80");
}

bool arch_follows_clock_read(const uint8_t *code)
{
    return ends_with(code, "\x0f\x31") || ends_with(code, "\x0f\x01\xf9");
}

bool arch_follows_spin_hint(const uint8_t *code)
{
    return ends_with(code, "\xf3\x90");
}

uint64_t arch_cycle_counter(void)
{
    return __builtin_ia32_rdtsc();
}

size_t arch_frame_size(const uint8_t *prologue, size_t size)
{
    /* "sub $n, %rsp" and "sub $n, %esp", with an 8-bit or a 32-bit n. */
    for (size_t i = 0; i + 6 <= size; i++) {
        if (prologue[i + 1] != 0xec)
            continue;
        int32_t reserved = 0;
        if (prologue[i] == 0x83)
            reserved = prologue[i + 2] & 0x80 ? 0 : prologue[i + 2];
        else if (prologue[i] == 0x81)
            memcpy(&reserved, prologue + i + 2, sizeof(reserved));
        if (reserved > 0)
            return (size_t)reserved;
    }
    return 0;
}
