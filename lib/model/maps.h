/* A process's memory map. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    uint64_t start, end, offset;
    dev_t device;
    uint64_t inode;
    bool readable, writable, executable, shared, deleted;
    const char *path; /* "" for anonymous memory; without " (deleted)". */
} Mapping;

typedef struct {
    char *text; /* As the kernel gave it. */
    char *paths;
    Mapping *items; /* By address. */
    size_t count;
} Maps;

/* Takes `text`. */
Maps *maps_parse(char *text);
const Mapping *maps_find(const Maps *maps, uint64_t address);
/* If a mapping holds a module's variables, that module's own mapping of its file; else NULL. */
const Mapping *maps_module_of_data(const Maps *maps, const Mapping *mapping);
void maps_free(Maps *maps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Maps, maps_free)
