/* Names all of a module's addresses in one pass over its symbols. */
#pragma once

#include "symbolize/module.h"

/* Sets each location's function, which for the address of a variable is its name. An address that
 * no symbol covers gets none. */
void symbols_name_locations(Module *module);
/* Demangled, without version, parameters or a compiler's clone suffix. */
const char *symbol_display_name(const char *symbol);
