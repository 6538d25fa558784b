#include "lib/model/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

static uint64_t next_number(char **cursor, int base)
{
    uint64_t value = strtoull(*cursor, cursor, base);
    if (**cursor)
        (*cursor)++;
    return value;
}

static bool parse_line(char *line, Mapping *mapping)
{
    mapping->start = next_number(&line, 16);
    mapping->end = next_number(&line, 16);
    if (strnlen(line, 5) < 5 || mapping->end <= mapping->start)
        return false;
    mapping->readable = line[0] == 'r';
    mapping->writable = line[1] == 'w';
    mapping->executable = line[2] == 'x';
    mapping->shared = line[3] == 's';
    line += 5;
    mapping->offset = next_number(&line, 16);
    unsigned major = (unsigned)next_number(&line, 16);
    mapping->device = makedev(major, (unsigned)next_number(&line, 16));
    mapping->inode = next_number(&line, 10);
    line += strspn(line, " ");
    mapping->deleted = g_str_has_suffix(line, " (deleted)");
    if (mapping->deleted)
        line[strlen(line) - strlen(" (deleted)")] = '\0';
    mapping->path = line;
    return true;
}

Maps *maps_parse(char *text)
{
    Maps *maps = g_new0(Maps, 1);
    maps->text = text;
    maps->paths = g_strdup(text);
    GArray *items = g_array_new(FALSE, FALSE, sizeof(Mapping));
    char *rest = maps->paths;
    for (char *line; (line = strsep(&rest, "\n"));) {
        Mapping mapping;
        if (parse_line(line, &mapping))
            g_array_append_val(items, mapping);
    }
    maps->count = items->len;
    maps->items = (Mapping *)g_array_free(items, FALSE);
    return maps;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const Mapping *mapping = item;
    return address < mapping->start ? -1 : address >= mapping->end;
}

const Mapping *maps_find(const Maps *maps, uint64_t address)
{
    if (!maps || maps->count == 0)
        return nullptr;
    return bsearch(&address, maps->items, maps->count, sizeof(Mapping), compare_address);
}

const Mapping *maps_module_of_data(const Maps *maps, const Mapping *mapping)
{
    if (!mapping || mapping->inode)
        return mapping && !mapping->shared ? mapping : nullptr;
    /* Zero-filled variables follow the others, in a mapping with no name. */
    bool follows_file = mapping > maps->items && !*mapping->path && mapping[-1].inode &&
                        mapping[-1].writable && mapping[-1].end == mapping->start;
    return follows_file ? mapping - 1 : nullptr;
}

void maps_free(Maps *maps)
{
    if (!maps)
        return;
    g_free(maps->text);
    g_free(maps->paths);
    g_free(maps->items);
    g_free(maps);
}
