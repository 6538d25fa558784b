#include "symbolize/cfi.h"

#include <dwarf.h>
#include <string.h>

#include "symbolize/debug-files.h"

enum {
    MAX_DEPTH = 16
};

typedef struct {
    Dwarf_Op *operations;
    size_t count;
} Expression;

struct UnwindRule {
    Expression frame_address;
    Expression registers[MAX_REGISTERS];
    RegisterMask saved;       /* The registers that have an expression. */
    bool keeps_link_register; /* The return address has not left that register. */
    bool is_signal_frame;
};

struct Cfi {
    Dwarf_CFI *exception_tables;
    bool has_sought_debug_tables;
    Dwarf_CFI *debug_tables;
    GHashTable *rules;
};

bool stack_view_word(const StackView *view, uint64_t address, uint64_t *value)
{
    const Registers *registers = &view->stack->registers;
    size_t word_size = registers->abi->word_size;
    size_t size = view->copy_size;
    const char *copy = view->copy;
    uint64_t within = address - registers_sp(registers);
    *value = 0;
    if (within >= size || size - within < word_size)
        return memory_read(view->memory, address, value, word_size);
    /* With constant sizes these are single loads. */
    if (word_size == sizeof(uint64_t))
        memcpy(value, copy + within, sizeof(uint64_t));
    else
        memcpy(value, copy + within, sizeof(uint32_t));
    return true;
}

static Dwarf_Frame *find_frame(Module *module, uint64_t offset)
{
    struct Cfi *cfi = module->cfi;
    Dwarf_Frame *frame = nullptr;
    if (dwarf_cfi_addrframe(cfi->exception_tables, offset, &frame) == 0)
        return frame;
    if (!cfi->has_sought_debug_tables && (elf_find_section(module->elf, ".debug_frame") ||
                                          elf_find_section(debug_file_of(module), ".debug_frame")))
        cfi->debug_tables = dwarf_getcfi(debug_dwarf_of(module));
    cfi->has_sought_debug_tables = true;
    return dwarf_cfi_addrframe(cfi->debug_tables, offset, &frame) == 0 ? frame : nullptr;
}

static UnwindRule *decode(Dwarf_Frame *frame, const Abi *abi)
{
    UnwindRule *rule = g_new0(UnwindRule, 1);
    (void)dwarf_frame_info(frame, nullptr, nullptr, &rule->is_signal_frame);
    (void)dwarf_frame_cfa(frame, &rule->frame_address.operations, &rule->frame_address.count);
    for (unsigned i = 0; i < abi->register_count; i++) {
        Dwarf_Op room[3];
        Dwarf_Op *operations = nullptr;
        size_t count = 0;
        if (dwarf_frame_register(frame, (int)i, room, &operations, &count) != 0)
            continue;
        /* With no operations, NULL means "same value", and anything else "undefined". */
        if (i == abi->return_address_column && i != abi->pc)
            rule->keeps_link_register = count == 0 && !operations;
        if (count == 0)
            continue;
        rule->registers[i] =
            (Expression){g_memdup2(operations, count * sizeof(*operations)), count};
        rule->saved |= register_bit(i);
    }
    return rule;
}

const UnwindRule *cfi_rule(Module *module, const Abi *abi, uint64_t offset)
{
    if (!module || !module->elf)
        return nullptr;
    if (!module->cfi) {
        module->cfi = g_new0(struct Cfi, 1);
        module->cfi->exception_tables = dwarf_getcfi_elf(module->elf);
        module->cfi->rules = g_hash_table_new(nullptr, nullptr);
    }
    void *rule = nullptr;
    if (!g_hash_table_lookup_extended(module->cfi->rules, GSIZE_TO_POINTER(offset), nullptr,
                                      &rule)) {
        Dwarf_Frame *frame = find_frame(module, offset);
        rule = frame ? decode(frame, abi) : nullptr;
        g_hash_table_insert(module->cfi->rules, GSIZE_TO_POINTER(offset), rule);
    }
    return rule;
}

bool cfi_is_signal_frame(const UnwindRule *rule)
{
    return rule && rule->is_signal_frame;
}

typedef struct {
    const StackView *view;
    const Registers *registers;
    uint64_t frame_address;
    uint64_t values[MAX_DEPTH];
    size_t depth;
    bool is_value; /* The result is the register's value, not where that is saved. */
    bool lacks_frame_pointer;
} Machine;

static bool push(Machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        return false;
    machine->values[machine->depth++] =
        machine->registers->abi->word_size == 4 ? (uint32_t)value : value;
    return true;
}

static bool push_register(Machine *machine, uint64_t number, uint64_t addend)
{
    const Registers *registers = machine->registers;
    if (number < MAX_REGISTERS && registers_has(registers, (unsigned)number))
        return push(machine, registers->value[number] + addend);
    machine->lacks_frame_pointer = number == registers->abi->fp;
    return false;
}

static bool combine(Machine *machine, uint8_t atom)
{
    if (machine->depth < 2)
        return false;
    uint64_t right = machine->values[--machine->depth];
    uint64_t left = machine->values[--machine->depth];
    switch (atom) {
    case DW_OP_plus:
        return push(machine, left + right);
    case DW_OP_minus:
        return push(machine, left - right);
    case DW_OP_mul:
        return push(machine, left * right);
    case DW_OP_and:
        return push(machine, left & right);
    case DW_OP_shl:
        return push(machine, left << (right & 63));
    case DW_OP_ge:
        return push(machine, (int64_t)left >= (int64_t)right);
    default:
        return false;
    }
}

/* The operations that compilers, linkers and hand-written unwinding tables use. */
static bool execute(Machine *machine, const Dwarf_Op *operation)
{
    uint8_t atom = operation->atom;
    uint64_t word;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        return push(machine, atom - DW_OP_lit0);
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        return push(machine, operation->number);
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
        return push_register(machine, atom - DW_OP_breg0, operation->number);
    switch (atom) {
    case DW_OP_call_frame_cfa:
        return push(machine, machine->frame_address);
    case DW_OP_bregx:
        return push_register(machine, operation->number, operation->number2);
    case DW_OP_regx:
        machine->is_value = true;
        return push_register(machine, operation->number, 0);
    case DW_OP_stack_value:
        machine->is_value = true;
        return true;
    case DW_OP_plus_uconst:
        return push(machine, operation->number) && combine(machine, DW_OP_plus);
    case DW_OP_drop:
        return machine->depth-- > 0;
    case DW_OP_deref:
        if (machine->depth == 0)
            return false;
        machine->depth--;
        return stack_view_word(machine->view, machine->values[machine->depth], &word) &&
               push(machine, word);
    default:
        return combine(machine, atom);
    }
}

static bool evaluate(Machine *machine, Expression expression, uint64_t *result)
{
    machine->depth = 0;
    machine->is_value = false;
    for (size_t i = 0; i < expression.count; i++)
        if (!execute(machine, &expression.operations[i]))
            return false;
    *result = machine->depth > 0 ? machine->values[machine->depth - 1] : 0;
    return machine->depth > 0;
}

Step cfi_step(const UnwindRule *rule, const StackView *view, const Registers *callee,
              Registers *caller)
{
    const Abi *abi = callee->abi;
    unsigned column = abi->return_address_column;
    if (rule->registers[column].count == 0 && !rule->keeps_link_register)
        return STEP_OUTERMOST;
    Machine machine = {.view = view, .registers = callee};
    if (!evaluate(&machine, rule->frame_address, &machine.frame_address))
        return machine.lacks_frame_pointer ? STEP_NEEDS_FRAME_POINTER : STEP_FAILED;

    *caller = *callee;
    caller->known &= abi->callee_saved | (rule->keeps_link_register ? register_bit(column) : 0);
    registers_set(caller, abi->sp, machine.frame_address);
    for (RegisterMask left = rule->saved; left; left &= left - 1) {
        unsigned i = (unsigned)__builtin_ctzll(left);
        uint64_t value;
        if (evaluate(&machine, rule->registers[i], &value) &&
            (machine.is_value || stack_view_word(view, value, &value)))
            registers_set(caller, i, value);
        else
            caller->known &= ~register_bit(i);
    }
    if (!registers_has(caller, column))
        return STEP_FAILED;
    registers_set(caller, abi->pc, strip_return_address(caller->value[column]));
    return STEP_DONE;
}
