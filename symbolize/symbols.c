#include "symbolize/symbols.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
#include <string.h>

#include "lib/base/each.h"
#include "lib/model/stacks.h"
#include "symbolize/debug-files.h"

/* A variable no larger than this is the lock itself, wherever in it the futex word is. */
static constexpr int LOCK_SIZE = 64;

typedef struct {
    uint64_t offset;
    CodeLocation *location;
    const char *name;
    GElf_Sym symbol;
} Lookup;

typedef struct {
    Lookup *lookups; /* By offset. */
    size_t count;
    bool is_gpu_driver, may_be_driver;
} Batch;

typedef struct {
    const char *symbols;
    size_t count;
    const char *names;
    size_t names_size;
    bool is_32_bit;
} Table;

const char *symbol_display_name(const char *symbol)
{
    static const char *const clones[] = {".isra",     ".constprop", ".cold",      ".part",
                                         ".lto_priv", ".llvm.",     ".localalias"};
    g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@"));
    for (size_t i = 0; i < G_N_ELEMENTS(clones); i++) {
        char *suffix = strstr(bare, clones[i]);
        if (suffix && suffix > bare)
            *suffix = '\0';
    }
    /* A function's static variable gets a number. */
    char *number = strrchr(bare, '.');
    if (number && number > bare && number[1 + strspn(number + 1, G_CSET_DIGITS)] == '\0')
        *number = '\0';
    g_autofree char *demangled =
        bare[0] == '_' ? cplus_demangle(bare, DMGL_AUTO | DMGL_ANSI) : nullptr;
    /* glibc calls its own functions by these aliases. */
    return g_intern_string(demangled
                               ?: g_str_has_prefix(bare, "__GI_") ? bare + strlen("__GI_")
                                                                  : bare);
}

/* Of several names for one address, people know the public one. */
static bool is_better(const GElf_Sym *symbol, const char *name, const Lookup *lookup)
{
    if (!lookup->name || symbol->st_value != lookup->symbol.st_value)
        return !lookup->name || symbol->st_value > lookup->symbol.st_value;
    long underscores = (long)strspn(name, "_") - (long)strspn(lookup->name, "_");
    long local = (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) -
                 (GELF_ST_BIND(lookup->symbol.st_info) == STB_LOCAL);
    return (underscores ?: local ?: (long)strcspn(name, "@") - (long)strcspn(lookup->name, "@")) < 0;
}

static void offer(Batch *batch, const GElf_Sym *symbol, const char *name)
{
    if (symbol->st_value > batch->lookups[batch->count - 1].offset)
        return;
    size_t low = 0;
    for (size_t high = batch->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (batch->lookups[middle].offset < symbol->st_value)
            low = middle + 1;
        else
            high = middle;
    }
    for (Lookup *lookup = batch->lookups + low; lookup < batch->lookups + batch->count; lookup++) {
        /* Assembly often gives no size, but the unwinding tables know where a function starts. */
        bool covers = symbol->st_size ? lookup->offset - symbol->st_value < symbol->st_size
                                      : lookup->location->function_offset == symbol->st_value ||
                                            lookup->offset == symbol->st_value;
        if (!covers)
            break;
        if (*name && is_better(symbol, name, lookup)) {
            lookup->name = name;
            lookup->symbol = *symbol;
        }
    }
}

static GElf_Sym symbol_at(const Table *table, size_t index)
{
    GElf_Sym symbol;
    Elf32_Sym narrow;
    if (!table->is_32_bit) {
        memcpy(&symbol, table->symbols + index * sizeof(symbol), sizeof(symbol));
        return symbol;
    }
    memcpy(&narrow, table->symbols + index * sizeof(narrow), sizeof(narrow));
    return (GElf_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                      narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static void scan(Batch *batch, const Table *table)
{
    /* Only a small library is worth asking this of; the large drivers are known by name. */
    bool may_be_unknown_driver = batch->may_be_driver && table->count < 8192;
    if (table->names_size == 0 || table->names[table->names_size - 1] != '\0')
        return;
    for (size_t i = 0; i < table->count; i++) {
        GElf_Sym symbol = symbol_at(table, i);
        int type = GELF_ST_TYPE(symbol.st_info);
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS ||
            symbol.st_name >= table->names_size ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT && type != STT_NOTYPE))
            continue;
        const char *name = table->names + symbol.st_name;
        offer(batch, &symbol, name);
        if (may_be_unknown_driver && type == STT_FUNC)
            batch->is_gpu_driver = batch->is_gpu_driver ||
                                   g_str_equal(name, "clGetExtensionFunctionAddress") ||
                                   g_str_equal(name, "clIcdGetPlatformIDsKHR") ||
                                   g_str_equal(name, "vk_icdGetInstanceProcAddr");
    }
}

static size_t symbol_size(bool is_32_bit)
{
    return is_32_bit ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

static bool scan_section(Batch *batch, Elf *elf, const char *name)
{
    Elf_Scn *section = elf_find_section(elf, name);
    GElf_Shdr header;
    if (!section || !gelf_getshdr(section, &header))
        return false;
    const Elf_Data *symbols = elf_rawdata(section, nullptr);
    const Elf_Data *names = elf_rawdata(elf_getscn(elf, header.sh_link), nullptr);
    if (!symbols || !symbols->d_buf || !names || !names->d_buf)
        return false;
    bool is_32_bit = gelf_getclass(elf) == ELFCLASS32;
    scan(batch, &(Table){symbols->d_buf, symbols->d_size / symbol_size(is_32_bit), names->d_buf,
                         names->d_size, is_32_bit});
    return true;
}

/* Without sections, the dynamic segment leads to the exported symbols. */
static void scan_dynamic_segment(Batch *batch, const Module *module)
{
    GElf_Phdr segment;
    Elf_Data *entries = module_segment(module, PT_DYNAMIC, &segment)
                            ? elf_getdata_rawchunk(module->elf, (int64_t)segment.p_offset,
                                                   segment.p_filesz, ELF_T_DYN)
                            : nullptr;
    uint64_t values[DT_STRSZ + 1] = {};
    GElf_Dyn entry;
    for (int i = 0; entries && gelf_getdyn(entries, i, &entry) && entry.d_tag != DT_NULL; i++)
        if (entry.d_tag > 0 && entry.d_tag <= DT_STRSZ)
            values[entry.d_tag] = entry.d_un.d_val;
    /* The dynamic linker may have relocated them. The names usually follow the symbols. */
    uint64_t bias = values[DT_SYMTAB] >= module->bias ? module->bias : 0;
    size_t symbols_room = 0;
    size_t names_room = 0;
    Table table = {
        .symbols = (const char *)module_bytes(module, values[DT_SYMTAB] - bias, &symbols_room),
        .names = (const char *)module_bytes(module, values[DT_STRTAB] - bias, &names_room),
        .is_32_bit = gelf_getclass(module->elf) == ELFCLASS32,
    };
    uint64_t span = values[DT_STRTAB] - values[DT_SYMTAB];
    table.names_size = MIN(values[DT_STRSZ], names_room);
    table.count = span <= symbols_room && span % symbol_size(table.is_32_bit) == 0
                      ? span / symbol_size(table.is_32_bit)
                      : 0;
    if (table.symbols && table.names)
        scan(batch, &table);
}

static int compare_lookups(const void *a, const void *b)
{
    uint64_t first = ((const Lookup *)a)->offset;
    uint64_t second = ((const Lookup *)b)->offset;
    return (first > second) - (first < second);
}

static const char *name_of(const Lookup *lookup)
{
    const char *name = lookup->name ? symbol_display_name(lookup->name) : nullptr;
    if (!name || GELF_ST_TYPE(lookup->symbol.st_info) != STT_OBJECT ||
        lookup->symbol.st_size <= LOCK_SIZE)
        return name;
    return g_strdup_printf("%s+0x%" PRIx64, name, lookup->offset - lookup->symbol.st_value);
}

void symbols_name_locations(Module *module)
{
    g_autofree Lookup *lookups = g_new0(Lookup, module->locations->len + 1);
    Batch batch = {lookups, 0, gpu_runtime_find(module->path) != nullptr,
                   !location_is_system(module->locations->pdata[0])};
    FOR_EACH(CodeLocation, location, module->locations)
        lookups[batch.count++] = (Lookup){.offset = location->offset - location->is_return_address,
                                          .location = location};
    qsort(lookups, batch.count, sizeof(*lookups), compare_lookups);

    if (module->elf && !scan_section(&batch, module->elf, ".symtab") &&
        !scan_section(&batch, debug_file_of(module), ".symtab")) {
        (void)scan_section(&batch, debug_embedded_symbols(module), ".symtab");
        if (!scan_section(&batch, module->elf, ".dynsym"))
            scan_dynamic_segment(&batch, module);
    }
    bool is_program = g_strcmp0(module->path, module->target->process->exe) == 0;
    for (const Lookup *lookup = lookups; lookup < lookups + batch.count; lookup++) {
        lookup->location->function = name_of(lookup);
        lookup->location->in_gpu_runtime = batch.is_gpu_driver && !is_program;
    }
}
