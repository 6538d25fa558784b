/* The modules of one process, and the locations in them that its threads have been at. */
#pragma once

#include "symbolize/module.h"

typedef struct ModuleCache ModuleCache;

ModuleCache *module_cache_new(const Target *target);
/* NULL for an address that is not in a file's code. */
Module *module_cache_get_module(ModuleCache *cache, uint64_t address);
CodeLocation *module_cache_get_location(ModuleCache *cache, uint64_t address,
                                        bool is_return_address);
/* NULL unless module_cache_get_location has given it as a return address. */
CodeLocation *module_cache_find_return(const ModuleCache *cache, uint64_t address);
/* For a variable of some module; else NULL. */
CodeLocation *module_cache_get_variable(ModuleCache *cache, uint64_t address);
/* Names every location asked for so far. */
void module_cache_name_locations(ModuleCache *cache, bool with_lines);
