#include "symbolize/debug-files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <lzma.h>
#include <string.h>
#include <sys/stat.h>

#include "symbolize/inflate.h"

#define DEBUG_ROOT "/usr/lib/debug"
static constexpr int MAX_EMBEDDED_SIZE = 256 << 20;

/* What tells the right file from a stale one. */
typedef struct {
    const char *build_id;
    GElf_Word checksum;
} Identity;

static bool has_identity(Elf *elf, Identity identity)
{
    g_autofree char *build_id = elf_build_id(elf);
    if (identity.build_id || elf_kind(elf) != ELF_K_ELF)
        return build_id && g_strcmp0(build_id, identity.build_id) == 0;
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && lzma_crc32((const uint8_t *)bytes, size, 0) == identity.checksum;
}

static Elf *open_at(int directory, const char *path, Identity identity)
{
    struct stat file;
    if (fstatat(directory, path, &file, 0) < 0 || !S_ISREG(file.st_mode))
        return nullptr;
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    Elf *elf = fd < 0 ? nullptr : elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    if (elf && has_identity(elf, identity))
        return elf;
    elf_end(elf);
    close(fd);
    return nullptr;
}

/* Takes `path`. */
static Elf *open_either(const Module *module, char *path, Identity identity)
{
    g_autofree char *owned = path;
    int root = module->target->root;
    if (root < 0)
        return nullptr;
    return open_at(root, owned + strspn(owned, "/"), identity)
               ?: open_at(AT_FDCWD, owned, identity);
}

char *debug_file_path(const char *id)
{
    return id && strlen(id) > 2 ? g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2)
                                : nullptr;
}

static Elf *open_by_build_id(const Module *module, const char *id)
{
    char *path = debug_file_path(id);
    return path ? open_either(module, path, (Identity){id, 0}) : nullptr;
}

static Elf *open_by_link(const Module *module)
{
    Identity identity = {module->build_id, 0};
    const char *name = dwelf_elf_gnu_debuglink(module->elf, &identity.checksum);
    if (!name || strchr(name, '/'))
        return nullptr;
    g_autofree char *directory = g_path_get_dirname(module->path);
    Elf *beside = g_str_has_suffix(module->path, name)
                      ? nullptr
                      : open_either(module, g_build_filename(directory, name, nullptr), identity);
    return beside ?: open_either(module, g_build_filename(directory, ".debug", name, nullptr), identity)
                  ?: open_either(module, g_build_filename(DEBUG_ROOT, directory, name, nullptr), identity);
}

Elf *debug_file_of(Module *module)
{
    if (module->elf && !module->has_sought_debug_file)
        module->debug_file = open_by_build_id(module, module->build_id) ?: open_by_link(module);
    module->has_sought_debug_file = true;
    return module->debug_file;
}

Elf *debug_embedded_symbols(const Module *module)
{
    const Elf_Data *packed = elf_rawdata(elf_find_section(module->elf, ".gnu_debugdata"), nullptr);
    /* Only the pages that get written cost anything. */
    uint8_t *image = packed ? g_try_malloc(MAX_EMBEDDED_SIZE) : nullptr;
    uint64_t memory_limit = MAX_EMBEDDED_SIZE;
    size_t read = 0;
    size_t size = 0;
    if (image &&
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed->d_buf, &read, packed->d_size,
                                  image, &size, MAX_EMBEDDED_SIZE) == LZMA_OK)
        return elf_memory((char *)image, size);
    g_free(image);
    return nullptr;
}

/* dwz moves what several files have in common into one more. */
static void attach_shared_part(const Module *module, Dwarf *dwarf)
{
    const char *path = nullptr;
    const void *bytes = nullptr;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &bytes);
    if (size <= 0)
        return;
    g_autofree char *id = bytes_to_hex(bytes, (size_t)size);
    Elf *shared =
        open_by_build_id(module, id) ?: open_either(module, g_strdup(path), (Identity){id, 0});
    if (shared)
        dwarf_setalt(dwarf, dwarf_begin_elf(inflate_debug_sections(shared), DWARF_C_READ, nullptr));
}

Dwarf *debug_dwarf_of(Module *module)
{
    /* Several processes on a chain, and a module with several mappings of code, share one file. */
    static GHashTable *by_build_id;
    by_build_id = by_build_id ?: g_hash_table_new(g_str_hash, g_str_equal);
    Dwarf *dwarf = module->build_id ? g_hash_table_lookup(by_build_id, module->build_id) : nullptr;
    if (dwarf)
        return dwarf;
    Elf *elf = elf_find_section(module->elf, ".debug_info") ? module->elf : debug_file_of(module);
    dwarf = elf ? dwarf_begin_elf(inflate_debug_sections(elf), DWARF_C_READ, nullptr) : nullptr;
    if (dwarf)
        attach_shared_part(module, dwarf);
    if (dwarf && module->build_id)
        g_hash_table_insert(by_build_id, module->build_id, dwarf);
    return dwarf;
}
