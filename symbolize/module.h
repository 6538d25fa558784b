/* One ELF file as a process has it mapped. All of it is untrusted. */
#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include "lib/procfs/target.h"

typedef struct {
    const Target *target;
    const char *path;
    Elf *elf; /* NULL if it is not ELF, or cannot be read. */
    bool is_from_memory;
    uint64_t bias; /* From the file's addresses to the process's. */
    char *build_id;
    GPtrArray *locations; /* CodeLocation: the addresses to name. */

    bool has_sought_debug_file;
    Elf *debug_file;
    struct Cfi *cfi;
} Module;

/* `mapping` is one with code. Nothing here is freed: the process that parses exits instead. */
Module *module_open(const Target *target, const Mapping *mapping);
bool module_segment(const Module *module, uint32_t type, GElf_Phdr *segment);
/* The file's bytes at one of its addresses, and how many follow; NULL if there are none. */
const uint8_t *module_bytes(const Module *module, uint64_t offset, size_t *size);
/* Where the function around `offset` starts, by the unwinding tables; 0 if they do not say. */
uint64_t module_function_start(const Module *module, uint64_t offset);

Elf_Scn *elf_find_section(Elf *elf, const char *name);
char *elf_build_id(Elf *elf);
char *bytes_to_hex(const void *bytes, size_t size);
