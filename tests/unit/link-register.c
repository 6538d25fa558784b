/* Unwinds by call frame information for an ABI whose calls leave the return address in a register.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

#include "symbolize/cfi.h"

#define LINK_REGISTER 11

/* Never executed: only the call frame information matters. */
__asm__(".pushsection .text\n.cfi_startproc\n"
        ".cfi_same_value " G_STRINGIFY(
            LINK_REGISTER) "\n"
                           "in_leaf: nop\n"
                           ".cfi_offset " G_STRINGIFY(
                               LINK_REGISTER) ", -8\n"
                                              "after_save: nop\n"
                                              ".cfi_undefined " G_STRINGIFY(
                                                  LINK_REGISTER) "\n"
                                                                 "in_outermost: nop\n"
                                                                 ".cfi_endproc\n.popsection");
[[gnu::visibility("hidden")]] extern const char in_leaf[], after_save[], in_outermost[];

static constexpr uint64_t ADDRESS_IN_REGISTER = 0x1111;
static constexpr uint64_t ADDRESS_ON_STACK = 0x2222;

/* Returns the caller's pc, or 0 for the outermost frame. */
static uint64_t unwind_from(const char *code)
{
    static Module module;
    if (!module.elf) {
        (void)elf_version(EV_CURRENT);
        module.elf =
            elf_begin(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), ELF_C_READ_MMAP, nullptr);
    }
    Dl_info symbol;
    struct link_map *map;
    g_assert_true(dladdr1(code, &symbol, (void **)&map, RTLD_DL_LINKMAP));
    Abi abi = *abi_get(0);
    abi.return_address_column = LINK_REGISTER;
    const UnwindRule *rule = cfi_rule(&module, &abi, (uintptr_t)code - map->l_addr);
    g_assert_nonnull(rule);

    Stack stack = {.registers.abi = &abi};
    registers_set(&stack.registers, abi.sp, 0x8000);
    registers_set(&stack.registers, LINK_REGISTER, ADDRESS_IN_REGISTER);
    const StackView view = {&stack, nullptr, (const char *)&ADDRESS_ON_STACK,
                            sizeof(ADDRESS_ON_STACK)};
    Registers caller;
    Step step = cfi_step(rule, &view, &stack.registers, &caller);
    g_assert_true(step == STEP_DONE || step == STEP_OUTERMOST);
    return step == STEP_DONE ? registers_pc(&caller) : 0;
}

static void test_return_address_follows_its_column(void)
{
    g_assert_cmphex(unwind_from(in_leaf), ==, ADDRESS_IN_REGISTER);
    g_assert_cmphex(unwind_from(after_save), ==, ADDRESS_ON_STACK);
    g_assert_cmphex(unwind_from(in_outermost), ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/link-register/column", test_return_address_follows_its_column);
    return g_test_run();
}
