#include "symbolize/inflate.h"

#include <glib.h>
#include <libdeflate.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

static constexpr uint64_t MAX_SECTION_SIZE = 1ULL << 34;

static bool is_needed(const char *name)
{
    static const char *const parts[] = {"info",     "abbrev",      "line", "line_str",
                                        "str",      "str_offsets", "addr", "ranges",
                                        "rnglists", "frame",       nullptr};
    return g_str_equal(name, ".gnu_debugaltlink") || g_str_equal(name, ".shstrtab") ||
           (g_str_has_prefix(name, ".debug_") && g_strv_contains(parts, name + strlen(".debug_")));
}

/* A copy, since the file's own may be misaligned. All zeroes if there is none. */
static GElf_Shdr header_of(Elf_Scn *section)
{
    GElf_Shdr header;
    return gelf_getshdr(section, &header) ? header : (GElf_Shdr){};
}

/* Its size once inflated; 0 if it is left out. */
static size_t plain_size(Elf *elf, size_t names, Elf_Scn *section, bool *is_foreign)
{
    const GElf_Shdr header = header_of(section);
    if (header.sh_type == SHT_NOBITS || !is_needed(elf_strptr(elf, names, header.sh_name) ?: ""))
        return 0;
    GElf_Chdr packed = {ELFCOMPRESS_ZLIB, .ch_size = header.sh_size};
    if (header.sh_flags & SHF_COMPRESSED && !gelf_getchdr(section, &packed))
        return 0;
    *is_foreign =
        *is_foreign || packed.ch_type != ELFCOMPRESS_ZLIB || packed.ch_size > MAX_SECTION_SIZE;
    return packed.ch_size;
}

static bool copy_section(Elf_Scn *section, char *to, size_t size,
                         struct libdeflate_decompressor *inflater)
{
    const Elf_Data *raw = elf_rawdata(section, nullptr);
    if (!raw || !raw->d_buf)
        return false;
    if (!(header_of(section).sh_flags & SHF_COMPRESSED))
        return memcpy(to, raw->d_buf, MIN(size, raw->d_size)) != nullptr;
    return raw->d_size > sizeof(Elf64_Chdr) &&
           libdeflate_zlib_decompress(inflater, (const char *)raw->d_buf + sizeof(Elf64_Chdr),
                                      raw->d_size - sizeof(Elf64_Chdr), to, size,
                                      nullptr) == LIBDEFLATE_SUCCESS;
}

Elf *inflate_debug_sections(Elf *elf)
{
    GElf_Ehdr aligned;
    const GElf_Ehdr *file =
        gelf_getclass(elf) == ELFCLASS64 ? gelf_getehdr(elf, &aligned) : nullptr;
    size_t names = 0;
    if (!file || file->e_shnum == 0 || elf_getshdrstrndx(elf, &names) < 0)
        return elf;
    size_t offset = sizeof(*file) + file->e_shnum * sizeof(Elf64_Shdr);
    size_t total = offset;
    bool is_packed = false;
    bool is_foreign = false;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
        size_t size = plain_size(elf, names, section, &is_foreign);
        total += size;
        is_packed = is_packed || (size && header_of(section).sh_flags & SHF_COMPRESSED);
    }
    char *image = is_packed && !is_foreign
                      ? mmap(nullptr, total, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                      : MAP_FAILED;
    if (image == MAP_FAILED)
        return elf;
    (void)madvise(image, total, MADV_HUGEPAGE);

    Elf64_Ehdr *copy = memcpy(image, file, sizeof(*file));
    Elf64_Shdr *headers = (Elf64_Shdr *)(copy + 1);
    copy->e_phoff = copy->e_phnum = 0;
    copy->e_shoff = sizeof(*copy);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    for (Elf_Scn *section = nullptr;
         (section = elf_nextscn(elf, section)) && elf_ndxscn(section) < file->e_shnum;) {
        size_t size = plain_size(elf, names, section, &is_foreign);
        if (size == 0 || size > total - offset ||
            !copy_section(section, image + offset, size, inflater))
            continue;
        const GElf_Shdr header = header_of(section);
        headers[elf_ndxscn(section)] =
            (Elf64_Shdr){header.sh_name, header.sh_type, .sh_offset = offset, .sh_size = size,
                         .sh_addralign = 1};
        offset += size;
    }
    return elf_memory(image, total);
}
