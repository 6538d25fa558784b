/* Finds a module's separate debug information, on local disks only. */
#pragma once

#include "symbolize/module.h"

/* Where a debug package would put it; NULL if that is no build id. */
char *debug_file_path(const char *id);
/* By build id or .gnu_debuglink, in the process's view of the file system and then in ours. */
Elf *debug_file_of(Module *module);
/* The compressed symbol table that some distributions embed; may be NULL. */
Elf *debug_embedded_symbols(const Module *module);
/* From the module itself or its debug file; may be NULL. */
Dwarf *debug_dwarf_of(Module *module);
