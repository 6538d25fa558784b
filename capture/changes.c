#include "capture/changes.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/model/activity.h"

enum {
    /* The unit of comparison. It divides every page size, so a block is within one mapping. */
    BLOCK_BYTES = 4096,
    BLOCK_WORDS = BLOCK_BYTES / sizeof(uint64_t),
    MAX_CHANGES = 512,
    MAX_BLOCKS = 2048,
    MAX_SCREENING_BLOCKS = 256,
    STACK_SPAN = 16 * BLOCK_BYTES,
    POINTER_SPAN = 1024, /* The top of a stack, in which pointers are followed. */
    OBJECT_BYTES = 256,  /* What is watched at each pointer. */
    /* Of that top, the part that a loop itself is likely to use. */
    LOOP_FRAME_BYTES = 128,
    REACH_GRANULE_BYTES = 64,
};

struct Changes {
    Target *target;
    unsigned block_limit;
    GHashTable *blocks;  /* Address to the block's words, as first seen. */
    GHashTable *indexes; /* Address of a changed word to 1 + its index, or to 0 to ignore it. */
    GHashTable *reached; /* The granules that busy threads point to, by index. */
    unsigned unreached_count;
};

static uint64_t stack_pointer(const Thread *thread)
{
    if (thread->samples && thread->samples->len > 0)
        return registers_sp(&g_array_index(thread->samples, Sample, 0).registers);
    return registers_sp(&thread->last.registers);
}

static bool is_looping(const Thread *thread)
{
    return (thread->samples && thread->samples->len > 0) ||
           thread->wait.timeout <= SHORT_TIMEOUT_SECONDS;
}

static void add_range(Changes *changes, uint64_t start, uint64_t size)
{
    const Memory *memory = &changes->target->memory;
    const Mapping *mapping = maps_find(memory->maps, start);
    if (!memory_is_plain(mapping) || !mapping->writable || memory_is_agent_state(mapping))
        return;
    uint64_t end = MIN(start + size, mapping->end);
    for (uint64_t block = start & ~(uint64_t)(BLOCK_BYTES - 1);
         block < end && g_hash_table_size(changes->blocks) < changes->block_limit;
         block += BLOCK_BYTES) {
        if (g_hash_table_contains(changes->blocks, GSIZE_TO_POINTER(block)))
            continue;
        g_autofree uint64_t *words = g_malloc(BLOCK_BYTES);
        if (memory_read(memory, block, words, BLOCK_BYTES))
            g_hash_table_insert(changes->blocks, GSIZE_TO_POINTER(block), g_steal_pointer(&words));
    }
}

static void add_module_data(Changes *changes, const char *path)
{
    const Maps *maps = changes->target->memory.maps;
    for (size_t i = 0; path && i < maps->count; i++) {
        const Mapping *module = maps_module_of_data(maps, &maps->items[i]);
        if (module && g_str_equal(module->path, path))
            add_range(changes, maps->items[i].start,
                      (uint64_t)changes->block_limit / 4 * BLOCK_BYTES);
    }
}

static void add_object(Changes *changes, uint64_t pointer, bool is_reached)
{
    add_range(changes, pointer, OBJECT_BYTES);
    for (uint64_t offset = 0; is_reached && offset <= OBJECT_BYTES; offset += REACH_GRANULE_BYTES)
        g_hash_table_add(changes->reached,
                         GSIZE_TO_POINTER((pointer + offset) / REACH_GRANULE_BYTES));
}

static void add_pointed_at(Changes *changes, const Thread *thread, GHashTable *modules)
{
    const Memory *memory = &changes->target->memory;
    FOR_EACH_VALUE(Sample, sample, thread->samples) {
        const Mapping *code = maps_find(memory->maps, registers_pc(&sample->registers));
        if (code && code->inode)
            g_hash_table_add(modules, (char *)code->path);
        for (unsigned i = 0; i < sample->registers.abi->register_count; i++)
            add_object(changes, sample->registers.value[i], !thread->wait_key);
    }
    unsigned word_size = thread->last.registers.abi->word_size;
    char top[POINTER_SPAN];
    size_t size = memory_read_some(memory, stack_pointer(thread), top, sizeof(top));
    for (size_t at = 0; at + word_size <= size; at += word_size) {
        uint64_t pointer = 0;
        memcpy(&pointer, top + at, word_size);
        add_object(changes, pointer, !thread->wait_key && at < LOOP_FRAME_BYTES);
    }
}

/* The likeliest locations come first, in case the limit is reached. */
static void choose_blocks(Changes *changes)
{
    const Process *process = changes->target->process;
    g_autoptr(GHashTable) modules = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Thread, thread, process->threads)
        if (is_looping(thread))
            add_range(changes, stack_pointer(thread) - thread->last.registers.abi->red_zone,
                      STACK_SPAN);
    if (g_hash_table_size(changes->blocks) == 0)
        return;
    FOR_EACH(Thread, thread, process->threads)
        if (is_looping(thread))
            add_pointed_at(changes, thread, modules);
    add_module_data(changes, process->exe);
    GHashTableIter each;
    g_hash_table_iter_init(&each, modules);
    for (void *path; g_hash_table_iter_next(&each, &path, nullptr);)
        add_module_data(changes, path);
    for (size_t i = 0; i < process->maps->count; i++)
        if (g_str_equal(process->maps->items[i].path, "[heap]"))
            add_range(changes, process->maps->items[i].start, (uint64_t)MAX_BLOCKS * BLOCK_BYTES);
}

static void changes_free(Changes *changes)
{
    g_hash_table_unref(changes->blocks);
    g_hash_table_unref(changes->indexes);
    g_hash_table_unref(changes->reached);
    g_free(changes);
}

static bool awaits_first_sample(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (thread->samples && thread->samples->len == 0 && !thread->wait_key)
            return true;
    return false;
}

Changes *changes_start(Target *target, bool is_screening, bool is_last_chance)
{
    if (!is_last_chance && awaits_first_sample(target->process))
        return nullptr;
    Changes *changes = g_new(Changes, 1);
    *changes = (Changes){target, is_screening ? MAX_SCREENING_BLOCKS : MAX_BLOCKS,
                         g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                         g_hash_table_new(nullptr, nullptr),
                         .reached = g_hash_table_new(nullptr, nullptr)};
    choose_blocks(changes);
    if (g_hash_table_size(changes->blocks) == 0) {
        changes_free(changes);
        return nullptr;
    }
    target->process->memory =
        (MemoryWatch){.changes = g_array_new(FALSE, FALSE, sizeof(Change)), .copy_count = 1};
    return changes;
}

/* The kernel notes there which CPU the thread is on, and glibc its own bookkeeping. */
static bool is_in_thread_descriptor(const Target *target, uint64_t address)
{
    const Abi *abi = process_main_thread(target->process)->last.registers.abi;
    return memory_find_thread_descriptor(&target->memory, abi, address) != 0;
}

static const Thread *stack_holding(const Process *process, const Mapping *mapping, uint64_t address)
{
    const Thread *nearest = nullptr;
    uint64_t least = STACK_SPAN;
    FOR_EACH(Thread, thread, process->threads) {
        uint64_t sp = stack_pointer(thread);
        uint64_t distance = MAX(sp, address) - MIN(sp, address);
        if (distance < least && sp >= mapping->start && sp < mapping->end) {
            nearest = thread;
            least = distance;
        }
    }
    return nearest;
}

static bool is_out_of_reach(const Changes *changes, const Thread *stack_of, uint64_t address)
{
    return g_hash_table_size(changes->reached) > 0 && (!stack_of || stack_of->wait_key) &&
           !g_hash_table_contains(changes->reached,
                                  GSIZE_TO_POINTER(address / REACH_GRANULE_BYTES));
}

static void add_change(Changes *changes, uint64_t address, uint64_t first_value)
{
    Process *process = changes->target->process;
    MemoryWatch *watch = &process->memory;
    const Mapping *mapping = maps_find(process->maps, address);
    const Thread *stack_of = stack_holding(process, mapping, address);
    bool is_unreached = is_out_of_reach(changes, stack_of, address);
    /* Other threads' buffers must not fill the list before a loop's own changes are seen. */
    if (is_unreached && changes->unreached_count++ >= MAX_CHANGES / 2) {
        watch->unreached_overflowed = true;
        return;
    }
    if (is_in_thread_descriptor(changes->target, address)) {
        g_hash_table_insert(changes->indexes, GSIZE_TO_POINTER(address), nullptr);
        return;
    }
    Change change = {
        .address = address,
        .word_before =
            memory_number(&changes->target->memory, address - sizeof(uint64_t), sizeof(uint64_t)),
        .stack_of = stack_of,
        .is_static = maps_module_of_data(process->maps, mapping) != nullptr,
        .is_shared = mapping->shared,
        .is_unreached = is_unreached,
    };
    for (unsigned i = 0; i < MAX_MEMORY_COPIES; i++)
        change.values[i] = first_value;
    g_array_append_val(watch->changes, change);
    g_hash_table_insert(changes->indexes, GSIZE_TO_POINTER(address),
                        GUINT_TO_POINTER(watch->changes->len));
    watch->overflowed = watch->changes->len >= MAX_CHANGES;
}

static void compare_block(Changes *changes, uint64_t block, const uint64_t *first)
{
    MemoryWatch *watch = &changes->target->process->memory;
    uint64_t now[BLOCK_WORDS];
    if (!memory_read(&changes->target->memory, block, now, BLOCK_BYTES) ||
        memcmp(now, first, BLOCK_BYTES) == 0)
        return;
    for (size_t i = 0; i < BLOCK_WORDS && !watch->overflowed; i++) {
        void *key = GSIZE_TO_POINTER(block + i * sizeof(uint64_t));
        if (now[i] == first[i])
            continue;
        if (!g_hash_table_contains(changes->indexes, key))
            add_change(changes, GPOINTER_TO_SIZE(key), first[i]);
        guint position = GPOINTER_TO_UINT(g_hash_table_lookup(changes->indexes, key));
        if (position)
            g_array_index(watch->changes, Change, position - 1).values[watch->copy_count] = now[i];
    }
}

void changes_copy_memory(Changes *changes)
{
    MemoryWatch *watch = &changes->target->process->memory;
    if (watch->copy_count == MAX_MEMORY_COPIES || watch->overflowed)
        return;
    GHashTableIter each;
    g_hash_table_iter_init(&each, changes->blocks);
    for (void *block, *first; g_hash_table_iter_next(&each, &block, &first);)
        compare_block(changes, GPOINTER_TO_SIZE(block), first);
    watch->copy_count++;
}

static bool holds_deadline(const Target *target, const Thread *thread, const Clocks *clocks)
{
    uint64_t top[POINTER_SPAN / sizeof(uint64_t)];
    size_t size =
        memory_read_some(&target->memory, stack_pointer(thread) & ~(uint64_t)7, top, sizeof(top));
    for (size_t i = 0; i < size / sizeof(*top); i++)
        if (clocks_match_deadline(clocks, top[i]))
            return true;
    return false;
}

void changes_finish(Changes *changes, const Clocks *clocks)
{
    Process *process = changes->target->process;
    FOR_EACH(Thread, thread, process->threads)
        if (activity_is_busy(thread) && holds_deadline(changes->target, thread, clocks))
            process->memory.holds_deadline = true;
    changes_free(changes);
}
