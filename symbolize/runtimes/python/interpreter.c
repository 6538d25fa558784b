/* Finds a CPython in a process, and adds its frames and its GIL to the snapshot. */
#include <math.h>
#include <string.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "symbolize/runtimes/python/code.h"
#include "symbolize/runtimes/python/waits.h"
#include "symbolize/runtimes/runtime.h"

enum {
    MAX_FRAMES = 10000,
    MAX_THREADS = 100000,
    MAX_INTERPRETERS = 1024,
    READING_TRIES = 20,
    /* From 3.12, a frame with this owner or a higher one only marks a call from C. */
    OWNED_BY_C = 3,
    /* 3.14 keeps flags in a reference's low bits. */
    TAG_BITS = 3,

    GIL_HOLDER = 8,
    GIL_LOCKED = 16,
    GIL_SWITCHES = 24,
    GIL_CONDITION = 32,
    GIL_CONDITION_END = 80,
};

typedef struct {
    Process *process;
    const Memory *memory;
    PythonLayout layout;
    GHashTable *codes;   /* Address to PythonCode, or to NULL. */
    GHashTable *stacks;  /* The mapping that holds a thread's stack, to the thread. */
    GHashTable *threads; /* A thread state's address, to its Thread. */
    uint64_t gil;        /* Of the last interpreter in the list, which is the main one. */
} Interpreter;

static const PythonCode *code_at(Interpreter *python, uint64_t address)
{
    void *code = nullptr;
    if (!g_hash_table_lookup_extended(python->codes, GSIZE_TO_POINTER(address), nullptr, &code))
        g_hash_table_insert(python->codes, GSIZE_TO_POINTER(address),
                            code = python_code_read(python->memory, &python->layout, address));
    return code;
}

static bool add_frame(Interpreter *python, uint64_t frame, GArray *frames)
{
    const PythonLayout *layout = &python->layout;
    uint64_t address =
        memory_word(python->memory, frame + layout->frame_code) & ~(uint64_t)TAG_BITS;
    uint64_t position = memory_word(python->memory, frame + layout->frame_position);
    const PythonCode *code = code_at(python, address);
    if (!code)
        return false;
    int64_t instruction = layout->minor == 10
                              ? (int32_t)position
                              : (int64_t)(position - address - layout->code_instructions) / 2;
    RuntimeFrame added = {
        {code->name, code->file, python_code_line(code, layout->minor, instruction)},
        .is_standard_library = g_pattern_match_simple("*/lib*/python3.*", code->file) &&
                               !strstr(code->file, "-packages/"),
        .is_installed_package = strstr(code->file, "-packages/") != nullptr};
    g_array_append_val(frames, added);
    return true;
}

/* Each run of the evaluation loop leaves something of its own on the C stack, and the address of
 * that says which native frame its Python frames belong to. */
static void anchor_frames(GArray *frames, uint64_t address)
{
    for (guint i = frames->len; i > 0 && !g_array_index(frames, RuntimeFrame, i - 1).anchor; i--)
        g_array_index(frames, RuntimeFrame, i - 1).anchor = address;
}

/* NULL if the chain does not hold together, as happens when the thread moves meanwhile. */
static GArray *read_frames(Interpreter *python, uint64_t state)
{
    const PythonLayout *layout = &python->layout;
    const Memory *memory = python->memory;
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(RuntimeFrame));
    uint64_t cframe =
        layout->thread_cframe ? memory_word(memory, state + layout->thread_cframe) : 0;
    uint64_t frame = memory_word(memory, layout->thread_frame ? state + layout->thread_frame
                                                              : cframe + layout->cframe_frame);
    for (unsigned steps = 0; frame && steps < MAX_FRAMES;
         steps++, frame = memory_word(memory, frame + layout->frame_previous)) {
        uint64_t entry =
            layout->minor == 10 ? 1 : memory_number(memory, frame + layout->frame_entry, 1);
        if (layout->minor >= 12 && entry >= OWNED_BY_C) {
            anchor_frames(frames, frame);
            continue;
        }
        if (!add_frame(python, frame, frames))
            return nullptr;
        if (layout->minor < 12 && entry) {
            anchor_frames(frames, cframe);
            cframe = memory_word(memory, cframe + layout->cframe_previous);
        }
    }
    return g_steal_pointer(&frames);
}

static bool have_same_calls(const GArray *a, const GArray *b)
{
    for (guint i = 0; a && b && i < MIN(a->len, b->len); i++)
        if (g_array_index(a, RuntimeFrame, i).source.function !=
            g_array_index(b, RuntimeFrame, i).source.function)
            return false;
    return a && b && a->len == b->len;
}

static Thread *thread_of(const Interpreter *python, uint64_t state, const GArray *frames)
{
    uint64_t anchor =
        frames && frames->len > 0 ? g_array_index(frames, RuntimeFrame, frames->len - 1).anchor : 0;
    Thread *thread =
        anchor ? g_hash_table_lookup(python->stacks, maps_find(python->memory->maps, anchor))
               : nullptr;
    uint64_t descriptor =
        thread ? 0 : memory_word(python->memory, state + python->layout.thread_id);
    return thread
               ?: process_find_inner(python->process,
                                     (pid_t)memory_number(python->memory,
                                                          descriptor + abi_get(0)->thread_id_offset,
                                                          sizeof(pid_t)));
}

static void read_thread(Interpreter *python, Snapshot *snapshot, uint64_t state)
{
    g_autoptr(GArray) frames = read_frames(python, state);
    Thread *thread = thread_of(python, state, frames);
    if (!thread)
        return;
    g_hash_table_insert(python->threads, GSIZE_TO_POINTER(state), thread);
    /* Nothing stops a running thread, so its chain counts once two readings agree. */
    bool is_sure = frames && thread->last.state != 'R';
    for (int i = 0; !is_sure && i < READING_TRIES; i++) {
        g_autoptr(GArray) earlier = frames;
        frames = read_frames(python, state);
        is_sure = have_same_calls(earlier, frames);
    }
    if (!is_sure)
        snapshot_add_gap(snapshot, "some Python frames",
                         "they kept changing, or could not be followed");
    else if (frames->len > 0 && !thread->stack.runtime_frames)
        thread->stack.runtime_frames = g_steal_pointer(&frames);
}

static uint64_t gil_field(const Wait *wait, int reading, uint64_t address, size_t size)
{
    uint64_t value = 0;
    memcpy(&value,
           wait->futex.before_word[reading] + sizeof(wait->futex.before_word[reading]) -
               (wait->futex.address - address),
           size);
    return value;
}

/* A waiter wakes every 5 ms to ask again, but it is waiting for the holder all the same. */
static void find_gil_waiters(const Interpreter *python, uint64_t gil)
{
    FOR_EACH(Thread, thread, python->process->threads) {
        Wait *wait = &thread->wait;
        if (wait->kind != WAIT_CONDITION || wait->futex.address < gil + GIL_CONDITION ||
            wait->futex.address >= gil + GIL_CONDITION_END)
            continue;
        const Thread *holder = g_hash_table_lookup(
            python->threads, GSIZE_TO_POINTER(gil_field(wait, 1, gil + GIL_HOLDER, 8)));
        bool is_held_throughout =
            holder && holder != thread && gil_field(wait, 0, gil + GIL_LOCKED, 4) == 1 &&
            gil_field(wait, 1, gil + GIL_LOCKED, 4) == 1 &&
            gil_field(wait, 0, gil + GIL_SWITCHES, 8) == gil_field(wait, 1, gil + GIL_SWITCHES, 8);
        wait->kind = WAIT_GIL;
        wait->owner = is_held_throughout ? holder->inner_tid : 0;
        wait->timeout = INFINITY;
    }
}

static void read_runtime(Interpreter *python, Snapshot *snapshot, uint64_t runtime)
{
    const PythonLayout *layout = &python->layout;
    const Memory *memory = python->memory;
    FOR_EACH(Thread, thread, python->process->threads) {
        const Mapping *mapping =
            thread->stack.memory ? maps_find(memory->maps, registers_sp(&thread->stack.registers))
                                 : nullptr;
        /* Stacks with no guard page between them share one. */
        if (mapping)
            g_hash_table_insert(python->stacks, (void *)mapping,
                                g_hash_table_contains(python->stacks, mapping) ? nullptr : thread);
    }
    uint64_t interpreter = memory_word(memory, runtime + layout->first_interpreter);
    unsigned thread_count = 0;
    for (int i = 0; interpreter && i < MAX_INTERPRETERS;
         i++, interpreter = memory_word(memory, interpreter + layout->next_interpreter)) {
        for (uint64_t state = memory_word(memory, interpreter + layout->first_thread);
             state && thread_count++ < MAX_THREADS;
             state = memory_word(memory, state + layout->next_thread))
            read_thread(python, snapshot, state);
        python->gil = layout->minor < 12 ? runtime + layout->gil
                                         : memory_word(memory, interpreter + layout->gil);
        find_gil_waiters(python, python->gil);
    }
}

static bool is_named_python(const char *path)
{
    const char *file = text_basename(path);
    return g_str_has_prefix(file, "python") || g_str_has_prefix(file, "libpython");
}

/* From 3.10 the runtime has a section of its own, which stripping leaves. */
static const Module *find_module(ModuleCache *cache, const Process *process, uint64_t *runtime,
                                 bool *seems_python)
{
    for (const Mapping *mapping = process->maps->items;
         mapping < process->maps->items + process->maps->count; mapping++) {
        if (!mapping->executable ||
            (!is_named_python(mapping->path) && g_strcmp0(mapping->path, process->exe) != 0))
            continue;
        const Module *module = module_cache_get_module(cache, mapping->start);
        GElf_Shdr section;
        *seems_python = *seems_python || is_named_python(mapping->path);
        if (module && gelf_getshdr(elf_find_section(module->elf, ".PyRuntime"), &section)) {
            *runtime = module->bias + section.sh_addr;
            return module;
        }
    }
    return nullptr;
}

static const char *read_threads(Snapshot *snapshot, const Target *target, ModuleCache *cache)
{
    Process *process = target->process;
    Interpreter python = {.process = process, .memory = &target->memory};
    uint64_t runtime = 0;
    bool seems_python = false;
    const Module *module = find_module(cache, process, &runtime, &seems_python);
    if (!module || !python_layout_find(python.memory, runtime, &python.layout)) {
        if (module || seems_python)
            snapshot_add_gap(snapshot, "Python frames",
                             "pid %d is not running a default 64-bit build of CPython 3.10 to 3.14",
                             process->pid);
        return nullptr;
    }
    python.codes = g_hash_table_new(nullptr, nullptr);
    python.stacks = g_hash_table_new(nullptr, nullptr);
    python.threads = g_hash_table_new(nullptr, nullptr);
    read_runtime(&python, snapshot, runtime);
    if (!snapshot->is_only_stacks)
        python_classify_waits(python.memory, python.threads, python.gil);
    return module->path;
}

static void classify_location(CodeLocation *location)
{
    const char *function = location->function;
    /* A program can be linked into the same module. */
    location->is_runtime_internal =
        is_named_python(location->module) ||
        (function && g_str_has_prefix(function + (*function == '_'), "Py"));
    location->is_runtime_dispatch = text_contains_any(
        function, NAMES("_PyEval_", "ectorcall", "_Call", "MakeTpCall", "cfunction_call"));
}

const RuntimeReader python_reader = {LANGUAGE_PYTHON, read_threads, classify_location};
