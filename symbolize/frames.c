#include "symbolize/frames.h"

#include "lib/base/each.h"
#include "lib/model/agent-state.h"
#include "lib/model/stacks.h"
#include "symbolize/runtimes/runtime.h"
#include "symbolize/unwind.h"

enum {
    MAX_HOT_SPOTS = 5
};

static bool is_same_function(const CodeLocation *a, const CodeLocation *b)
{
    return a->module == b->module && a->function_offset == b->function_offset;
}

static int compare_heat(const void *a, const void *b)
{
    return (int)((const HotSpot *)b)->samples - (int)((const HotSpot *)a)->samples;
}

static void find_hot_spots(ModuleCache *cache, Thread *thread)
{
    thread->hot_spots = g_array_new(FALSE, FALSE, sizeof(HotSpot));
    FOR_EACH_VALUE(Sample, sample, thread->samples) {
        HotSpot added = {module_cache_get_location(cache, registers_pc(&sample->registers), false),
                         1};
        FOR_EACH_VALUE(HotSpot, spot, thread->hot_spots)
            if (added.samples && is_same_function(spot->location, added.location)) {
                spot->samples++;
                added.samples = 0;
            }
        if (added.samples)
            g_array_append_val(thread->hot_spots, added);
    }
    g_array_sort(thread->hot_spots, compare_heat);
    g_array_set_size(thread->hot_spots, MIN(thread->hot_spots->len, MAX_HOT_SPOTS));
}

static uint64_t imported_callee(const Memory *memory, uint64_t return_address)
{
    uint8_t code[CODE_WINDOW];
    uint8_t stub[16];
    uint64_t target = 0;
    if (!memory_code_before(memory, return_address, code))
        return 0;
    bool calls_stub = arch_call_before(code, return_address, &target) == CALL_SITE_DIRECT &&
                      memory_read(memory, target, stub, sizeof(stub));
    uint64_t slot = calls_stub ? arch_stub_slot(stub, sizeof(stub), target)
                               : arch_call_slot(code, return_address);
    return memory_number(memory, slot, sizeof(uint64_t));
}

/* A loader's entry point jumps to a nameless driver and leaves no frame, but its caller shows
 * which one it was. */
static void find_callees(ModuleCache *cache, const Memory *memory, const Stack *stack)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        CodeLocation *location = frame->location;
        if (!location->is_return_address || location->callee ||
            location->module == frame[-1].location->module ||
            location_is_system(frame[-1].location) || location_is_system(location))
            continue;
        uint64_t address = imported_callee(memory, location->address);
        location->callee = address ? module_cache_get_location(cache, address, false) : nullptr;
    }
}

static void add_site(ModuleCache *cache, GHashTable *sites, const AgentSite *site)
{
    for (size_t i = 0; i < AGENT_SITE_FRAMES && site->frames[i]; i++) {
        CodeLocation *location = module_cache_get_location(cache, site->frames[i], true);
        location->is_frame = true;
        g_hash_table_insert(sites, GSIZE_TO_POINTER(site->frames[i]), location);
    }
}

static GHashTable *find_sites(ModuleCache *cache, const AgentState *agent_state)
{
    GHashTable *sites = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_RECORD(record, agent_state)
        add_site(cache, sites, &record->site);
    for (size_t i = 0; i < AGENT_THREADS; i++)
        add_site(cache, sites, &(AgentSite){{agent_get_callback_frame(&agent_state->threads[i])}});
    for (size_t i = 0; i < AGENT_ERRORS; i++)
        add_site(cache, sites, &agent_state->errors[i].site);
    for (size_t i = 0; i < AGENT_BUILDS; i++)
        add_site(cache, sites, &agent_state->builds[i].site);
    return sites;
}

void frames_resolve(Snapshot *snapshot, const Target *target, bool with_lines)
{
    Process *process = target->process;
    ModuleCache *cache = module_cache_new(target);
    process->sites = process->agent_state ? find_sites(cache, process->agent_state) : nullptr;
    g_autoptr(GHashTable) variables = g_hash_table_new(nullptr, nullptr);
    FOR_EACH(Thread, thread, process->threads) {
        unwind(cache, &target->memory, thread->last.blocked_signals, &thread->stack);
        unwind(cache, &target->memory, 0, &thread->earlier_stack);
        find_callees(cache, &target->memory, &thread->stack);
        if (thread->samples)
            find_hot_spots(cache, thread);
        if (wait_get_futex(&thread->wait)->address && thread->wait.kind != WAIT_JOIN)
            g_hash_table_insert(
                variables, thread,
                module_cache_get_variable(cache, wait_get_futex(&thread->wait)->address));
    }
    const RuntimeReader *runtime = runtime_read_threads(snapshot, target, cache);
    module_cache_name_locations(cache, with_lines);
    runtime_classify_frames(runtime, process);
    FOR_EACH(Thread, thread, process->threads) {
        const CodeLocation *variable = g_hash_table_lookup(variables, thread);
        if (variable)
            thread->wait.futex.symbol = variable->function;
    }
}
