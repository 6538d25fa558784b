/* Source lines and inlined calls, from DWARF. */
#pragma once

#include "symbolize/module.h"

/* Sets the source of each of the module's locations that its debug information covers. */
void lines_describe_locations(Module *module);
