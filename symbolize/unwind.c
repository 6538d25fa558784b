#include "symbolize/unwind.h"

#include "lib/base/each.h"
#include "lib/model/stacks.h"
#include "symbolize/cfi.h"

enum {
    USUAL_FRAMES = 32,
    MAX_FRAMES = 10000,
    MAX_SEARCH_BYTES = 1 << 17,
    MAX_CANDIDATES = 64, /* For a whole stack. */
    PROLOGUE_SIZE = 48,
};

typedef struct {
    ModuleCache *cache;
    StackView view;
    Stack *stack;
    uint64_t blocked_signals;
    unsigned candidates;
} Walk;

typedef struct {
    Registers registers;
    bool is_exact; /* The thread was at this instruction, rather than in a call before it. */
    bool is_guessed;
} Cursor;

static bool walk_from(Walk *walk, Cursor cursor);

static bool read_stack_word(const void *view, const Abi *, uint64_t address, uint64_t *value)
{
    return stack_view_word(view, address, value);
}

static WordReader get_stack_reader(const Walk *walk)
{
    return (WordReader){read_stack_word, &walk->view};
}

static int signal_of(Walk *walk, const Registers *registers)
{
    const Abi *abi = registers->abi;
    uint64_t before = 0;
    uint64_t noted = 0;
    if (!abi->signal_mask_offset ||
        !stack_view_word(&walk->view, registers_sp(registers) + abi->signal_mask_offset, &before))
        return 0;
    /* A handler blocks its own signal. The frame has the number only if it asked for siginfo. */
    uint64_t newly_blocked = walk->blocked_signals & ~before;
    (void)stack_view_word(&walk->view, registers_sp(registers) + abi->signal_number_offset, &noted);
    walk->blocked_signals = before;
    if (__builtin_popcountll(newly_blocked) == 1)
        return __builtin_ctzll(newly_blocked) + 1;
    uint32_t number = (uint32_t)noted;
    bool is_plausible = number >= 1 && number <= SIGNAL_COUNT && noted == number &&
                        (newly_blocked == 0 || newly_blocked & (1ULL << (number - 1)));
    return is_plausible ? (int)number : 0;
}

/* Whether `address` follows a call that could have led to `function`, which is 0 if not known. */
static bool could_return_to(Walk *walk, uint64_t address, uint64_t function, bool must_be_indirect)
{
    uint8_t code[CODE_WINDOW];
    uint64_t target = 0;
    if (!memory_code_before(walk->view.memory, address, code))
        return false;
    CallSite site = arch_call_before(code, address, &target);
    if (site != CALL_SITE_DIRECT)
        return site == CALL_SITE_INDIRECT;
    /* A call into another module goes through a stub in the caller's. */
    bool is_other_module = module_cache_get_module(walk->cache, function) !=
                           module_cache_get_module(walk->cache, address);
    return !must_be_indirect && (function == 0 || target == function || is_other_module);
}

static bool try_candidate(Walk *walk, Cursor cursor)
{
    guint count = walk->stack->frames->len;
    Registers caller = walk->stack->caller;
    if (walk->candidates++ < MAX_CANDIDATES && walk_from(walk, cursor))
        return true;
    g_array_set_size(walk->stack->frames, count);
    walk->stack->caller = caller;
    return false;
}

/* Stacks are full of stale return addresses, so one counts only if the rest unwinds from it. */
static bool search_for_caller(Walk *walk, const Registers *registers, uint64_t start,
                              uint64_t function, bool has_frame_pointer)
{
    const Abi *abi = registers->abi;
    bool is_generated = !module_cache_get_module(walk->cache, registers_pc(registers));
    uint64_t address;
    for (uint64_t slot = start;
         slot - start < MAX_SEARCH_BYTES && walk->candidates < MAX_CANDIDATES &&
         stack_view_word(&walk->view, slot, &address);
         slot += abi->word_size) {
        address = strip_return_address(address);
        if (!module_cache_get_module(walk->cache, address) ||
            !could_return_to(walk, address, function, is_generated))
            continue;
        Cursor cursor = {.is_guessed = true};
        if (arch_unwind_from_slot(get_stack_reader(walk), abi, slot, has_frame_pointer,
                                  &cursor.registers) &&
            try_candidate(walk, cursor))
            return true;
    }
    return false;
}

/* /proc does not give the frame pointer, but the function's prologue says how far up it is. */
static bool search_above_frame(Walk *walk, const Registers *registers, const CodeLocation *location)
{
    const Module *module =
        module_cache_get_module(walk->cache, location->address - location->is_return_address);
    size_t size = 0;
    const uint8_t *prologue = location->function_offset
                                  ? module_bytes(module, location->function_offset, &size)
                                  : nullptr;
    uint64_t start = registers_sp(registers) +
                     (prologue ? arch_frame_size(prologue, MIN(size, PROLOGUE_SIZE)) : 0);
    return search_for_caller(walk, registers, start,
                             prologue ? location->function_offset + module->bias : 0, true);
}

static bool step_by_frame_pointer(Walk *walk, const Registers *callee, Registers *caller)
{
    unsigned fp = callee->abi->fp;
    return registers_has(callee, fp) &&
           callee->value[fp] - registers_sp(callee) <= MAX_SEARCH_BYTES &&
           arch_unwind_by_frame_pointer(get_stack_reader(walk), callee, caller) &&
           could_return_to(walk, registers_pc(caller), 0, false);
}

/* Generated code has no tables, nor do the instructions around glibc's clone. */
static bool walk_without_tables(Walk *walk, const Cursor *cursor)
{
    const Registers *registers = &cursor->registers;
    Cursor next = {};
    if (cursor->is_exact &&
        arch_unwind_from_entry(get_stack_reader(walk), registers, &next.registers) &&
        could_return_to(walk, registers_pc(&next.registers), 0, false) && try_candidate(walk, next))
        return true;
    if (step_by_frame_pointer(walk, registers, &next.registers)) {
        /* A chain of such frames can be long, and is no guess. */
        walk->candidates -= walk->candidates > 0;
        if (try_candidate(walk, next))
            return true;
    }
    return search_for_caller(walk, registers, registers_sp(registers), 0, false);
}

static void add_frame(Walk *walk, const Cursor *cursor, CodeLocation *location)
{
    const Registers *registers = &cursor->registers;
    const UnwindRule *rule = location->rule;
    Frame frame = {
        .location = location,
        .sp = registers_sp(registers),
        .is_guessed = cursor->is_guessed,
        .returns_from_signal = cfi_is_signal_frame(rule),
        .signal = cfi_is_signal_frame(rule) ? signal_of(walk, registers) : 0,
    };
    frame.location->is_frame = true;
    if (!walk->stack->caller.abi && !location_is_system(frame.location))
        walk->stack->caller = *registers;
    g_array_append_val(walk->stack->frames, frame);
}

static const UnwindRule *rule_at(Walk *walk, const Abi *abi, uint64_t address)
{
    Module *module = module_cache_get_module(walk->cache, address);
    return module ? cfi_rule(module, abi, address - module->bias) : nullptr;
}

static const UnwindRule *rule_for(Walk *walk, const Cursor *cursor)
{
    const Abi *abi = cursor->registers.abi;
    uint64_t pc = registers_pc(&cursor->registers);
    const UnwindRule *rule = rule_at(walk, abi, pc - !cursor->is_exact);
    /* Not every signal trampoline's rule covers the byte before it. */
    return rule || !cfi_is_signal_frame(rule_at(walk, abi, pc)) ? rule : rule_at(walk, abi, pc);
}

/* Most threads return through the same few locations, and each keeps its rule. */
static CodeLocation *get_location(Walk *walk, const Cursor *cursor)
{
    uint64_t pc = registers_pc(&cursor->registers);
    CodeLocation *location = cursor->is_exact ? nullptr : module_cache_find_return(walk->cache, pc);
    if (location && location->rule)
        return location;
    const UnwindRule *rule = rule_for(walk, cursor);
    /* Nothing called a signal trampoline; the handler returns to its first instruction. */
    location =
        module_cache_get_location(walk->cache, pc, !cursor->is_exact && !cfi_is_signal_frame(rule));
    location->rule = rule;
    return location;
}

static bool is_code(const Walk *walk, uint64_t return_address)
{
    const CodeLocation *known = module_cache_find_return(walk->cache, return_address);
    if (known && known->rule)
        return true;
    const Mapping *code = maps_find(walk->view.memory->maps, return_address - 1);
    return code && code->executable;
}

static bool has_guessed(const Stack *stack)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames)
        if (frame->is_guessed)
            return true;
    return false;
}

static bool walk_from(Walk *walk, Cursor cursor)
{
    while (walk->stack->frames->len < MAX_FRAMES) {
        const Registers *registers = &cursor.registers;
        CodeLocation *location = get_location(walk, &cursor);
        const UnwindRule *rule = location->rule;
        add_frame(walk, &cursor, location);
        if (!rule)
            return walk_without_tables(walk, &cursor);

        Cursor next = {.is_exact = cfi_is_signal_frame(rule)};
        Step step = cfi_step(rule, &walk->view, registers, &next.registers);
        if (step == STEP_NEEDS_FRAME_POINTER)
            return search_above_frame(walk, registers, location);
        if (step != STEP_DONE)
            return step == STEP_OUTERMOST;
        /* Some runtimes end a stack with a zero, but so does many a wrong guess. */
        if (registers_pc(&next.registers) == 0 && !next.is_exact)
            return !has_guessed(walk->stack);
        /* Stacks only shrink on the way out, unless a handler had one of its own. */
        uint64_t least = registers_sp(registers) + !cursor.is_exact;
        if (!next.is_exact && (registers_sp(&next.registers) < least ||
                               !is_code(walk, registers_pc(&next.registers))))
            return false;
        cursor = next;
    }
    return false;
}

void unwind(ModuleCache *cache, const Memory *memory, uint64_t blocked_signals, Stack *stack)
{
    stack->frames = g_array_sized_new(FALSE, FALSE, sizeof(Frame), USUAL_FRAMES);
    if (!stack->memory)
        return;
    gsize size;
    const char *copy = g_bytes_get_data(stack->memory, &size);
    Walk walk = {cache, {stack, memory, copy, size}, stack, blocked_signals, 0};
    stack->is_complete = walk_from(&walk, (Cursor){stack->registers, .is_exact = true});
}
