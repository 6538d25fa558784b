/* Our own readers of symbols, unwinding tables and compressed sections. They free nothing, so this
 * runs without the leak check. */
#include "symbolize/cfi.h"
#include "symbolize/inflate.h"
#include "symbolize/symbols.h"
#include "tests/fuzz/fuzz.h"

enum {
    LOCATIONS = 12,
    /* Where a small library has its code. */
    FIRST_OFFSET = 0x1020,
    STEP = 0x1d,
};

static void step_from(Module *module, uint64_t offset, const uint8_t *stack, size_t size)
{
    Stack copy = {.registers = {.abi = abi_get(0), .known = UINT32_MAX}};
    const StackView view = {&copy, &module->target->memory, (const char *)stack, size};
    const UnwindRule *rule = cfi_rule(module, copy.registers.abi, offset);
    Registers caller;
    if (rule)
        (void)cfi_step(rule, &view, &copy.registers, &caller);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    (void)elf_version(EV_CURRENT);
    g_autofree char *image = g_memdup2(data, size);
    g_autoptr(GPtrArray) locations = g_ptr_array_new();
    CodeLocation each[LOCATIONS] = {};
    Module module = {&(Target){&(Process){}, .memory.fd = -1, .root = -1}, "/lib.so",
                     elf_memory(image, size), .locations = locations};
    for (size_t i = 0; elf_kind(module.elf) == ELF_K_ELF && i < LOCATIONS; i++) {
        each[i].offset = FIRST_OFFSET + i * STEP;
        each[i].function_offset = module_function_start(&module, each[i].offset);
        g_ptr_array_add(locations, &each[i]);
        step_from(&module, each[i].offset, data, size);
    }
    if (locations->len > 0) {
        symbols_name_locations(&module);
        (void)inflate_debug_sections(module.elf);
    }
    elf_end(module.elf);
    return 0;
}
