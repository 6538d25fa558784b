#include "symbolize/module-cache.h"

#include "symbolize/lines.h"
#include "symbolize/symbols.h"

struct ModuleCache {
    const Target *target;
    Module **modules;         /* By mapping. */
    GHashTable *locations[2]; /* By address: those that are exact, and return addresses. */
};

ModuleCache *module_cache_new(const Target *target)
{
    ModuleCache *cache = g_new(ModuleCache, 1);
    const Maps *maps = target->memory.maps;
    *cache =
        (ModuleCache){target,
                      g_new0(Module *, maps ? maps->count : 0),
                      {g_hash_table_new(nullptr, nullptr), g_hash_table_new(nullptr, nullptr)}};
    return cache;
}

Module *module_cache_get_module(ModuleCache *cache, uint64_t address)
{
    const Maps *maps = cache->target->memory.maps;
    const Mapping *mapping = maps_find(maps, address);
    if (!mapping || !mapping->executable ||
        (!mapping->inode && !g_str_equal(mapping->path, "[vdso]")))
        return nullptr;
    Module **module = &cache->modules[mapping - maps->items];
    return *module ?: (*module = module_open(cache->target, mapping));
}

static CodeLocation *add_location(Module *module, uint64_t address, bool is_return_address)
{
    CodeLocation *location = g_new0(CodeLocation, 1);
    *location = (CodeLocation){.address = address, .is_return_address = is_return_address};
    if (!module)
        return location;
    location->module = module->path;
    location->build_id = module->build_id;
    location->offset = address - module->bias;
    g_ptr_array_add(module->locations, location);
    return location;
}

CodeLocation *module_cache_get_location(ModuleCache *cache, uint64_t address,
                                        bool is_return_address)
{
    CodeLocation *location =
        g_hash_table_lookup(cache->locations[is_return_address], GSIZE_TO_POINTER(address));
    if (location)
        return location;
    Module *module = module_cache_get_module(cache, address - is_return_address);
    location = add_location(module, address, is_return_address);
    if (module && module->elf)
        location->function_offset =
            module_function_start(module, location->offset - is_return_address);
    g_hash_table_insert(cache->locations[is_return_address], GSIZE_TO_POINTER(address), location);
    return location;
}

CodeLocation *module_cache_find_return(const ModuleCache *cache, uint64_t address)
{
    return g_hash_table_lookup(cache->locations[true], GSIZE_TO_POINTER(address));
}

CodeLocation *module_cache_get_variable(ModuleCache *cache, uint64_t address)
{
    const Maps *maps = cache->target->memory.maps;
    const Mapping *data = maps_module_of_data(maps, maps_find(maps, address));
    for (const Mapping *part = data;
         part && part >= maps->items && (part->inode == data->inode || !part->readable); part--)
        if (part->executable)
            return add_location(module_cache_get_module(cache, part->start), address, false);
    return nullptr;
}

void module_cache_name_locations(ModuleCache *cache, bool with_lines)
{
    const Maps *maps = cache->target->memory.maps;
    for (size_t i = 0; maps && i < maps->count; i++) {
        if (!cache->modules[i] || cache->modules[i]->locations->len == 0)
            continue;
        symbols_name_locations(cache->modules[i]);
        if (with_lines)
            lines_describe_locations(cache->modules[i]);
    }
}
