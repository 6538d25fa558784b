#include "symbolize/module.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <stdckdint.h>
#include <string.h>
#include <sys/mman.h>

static constexpr uint64_t MAX_IMAGE_SIZE = 1ULL << 30;

static bool is_same_file(const Mapping *a, const Mapping *b)
{
    return a->inode ? a->inode == b->inode && a->device == b->device : a == b;
}

/* For the vDSO, and for a file that cannot be opened: what is mapped is enough to unwind. */
static Elf *image_from_memory(const Memory *memory, const Mapping *code)
{
    const Maps *maps = memory->maps;
    size_t size = 0;
    for (const Mapping *part = maps->items; part < maps->items + maps->count; part++) {
        size_t end = 0;
        if (is_same_file(part, code) && part->readable &&
            ckd_add(&end, part->offset, part->end - part->start))
            return nullptr;
        size = MAX(size, end);
    }
    char *image =
        size >= sizeof(Elf64_Ehdr) && size <= MAX_IMAGE_SIZE ? g_try_malloc0(size) : nullptr;
    if (!image)
        return nullptr;
    /* Backwards, so that a page that is mapped twice keeps its unrelocated copy. */
    for (size_t i = maps->count; i-- > 0;) {
        const Mapping *part = &maps->items[i];
        if (is_same_file(part, code) && part->readable)
            (void)memory_read_some(memory, part->start, image + part->offset,
                                   part->end - part->start);
    }
    /* Section headers are not mapped. */
    if (code->inode && image[EI_CLASS] == ELFCLASS64)
        ((Elf64_Ehdr *)(void *)image)->e_shoff = ((Elf64_Ehdr *)(void *)image)->e_shnum = 0;
    else if (code->inode)
        ((Elf32_Ehdr *)(void *)image)->e_shoff = ((Elf32_Ehdr *)(void *)image)->e_shnum = 0;
    return elf_memory(image, size);
}

static bool find_bias(Module *module, const Mapping *code)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(module->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            segment.p_offset < code->offset + code->end - code->start &&
            code->offset < segment.p_offset + segment.p_filesz) {
            module->bias = code->start - code->offset - (segment.p_vaddr - segment.p_offset);
            return true;
        }
    return false;
}

static Elf *open_elf_file(const MappedFile *file)
{
    if (file->fd >= 0)
        return elf_begin(file->fd, ELF_C_READ_MMAP, nullptr);
    /* libelf modifies the section headers of an image that it is given. */
    return file->image && mprotect(file->image, file->size, PROT_READ | PROT_WRITE) == 0
               ? elf_memory(file->image, file->size)
               : nullptr;
}

Module *module_open(const Target *target, const Mapping *mapping)
{
    Module *module = g_new0(Module, 1);
    *module = (Module){target, mapping->path, .bias = mapping->start - mapping->offset,
                       .locations = g_ptr_array_new()};
    ptrdiff_t index = mapping - target->memory.maps->items;
    (void)elf_version(EV_CURRENT);
    module->elf = index < target->file_count ? open_elf_file(&target->files[index]) : nullptr;
    module->is_from_memory = !module->elf;
    if (module->is_from_memory)
        module->elf = image_from_memory(&target->memory, mapping);
    if (elf_kind(module->elf) != ELF_K_ELF || !find_bias(module, mapping))
        module->elf = nullptr;
    module->build_id = elf_build_id(module->elf);
    return module;
}

bool module_segment(const Module *module, uint32_t type, GElf_Phdr *segment)
{
    for (int i = 0; gelf_getphdr(module->elf, i, segment); i++)
        if (segment->p_type == type)
            return true;
    return false;
}

const uint8_t *module_bytes(const Module *module, uint64_t offset, size_t *size)
{
    size_t file_size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(module->elf, &file_size);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(module->elf, i, &segment); i++) {
        uint64_t within = offset - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && within < segment.p_filesz &&
            segment.p_offset < file_size && within < file_size - segment.p_offset) {
            *size = MIN(segment.p_filesz, file_size - segment.p_offset) - within;
            return file + segment.p_offset + within;
        }
    }
    return nullptr;
}

uint64_t module_function_start(const Module *module, uint64_t offset)
{
    /* The only form of .eh_frame_hdr that linkers write: a sorted table of 32-bit pairs. */
    static const uint8_t header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                     DW_EH_PE_datarel | DW_EH_PE_sdata4};
    enum {
        TABLE_AT = 12,
        ENTRY_SIZE = 8
    };
    GElf_Phdr segment;
    size_t size = 0;
    const uint8_t *bytes = module_segment(module, PT_GNU_EH_FRAME, &segment)
                               ? module_bytes(module, segment.p_vaddr, &size)
                               : nullptr;
    if (!bytes || size < TABLE_AT || memcmp(bytes, header, sizeof(header)) != 0)
        return 0;
    uint32_t count;
    memcpy(&count, bytes + TABLE_AT - sizeof(count), sizeof(count));
    uint64_t found = 0;
    for (size_t low = 0, high = MIN(count, (size - TABLE_AT) / ENTRY_SIZE); low < high;) {
        size_t middle = (low + high) / 2;
        int32_t distance;
        memcpy(&distance, bytes + TABLE_AT + middle * ENTRY_SIZE, sizeof(distance));
        uint64_t start = segment.p_vaddr + (uint64_t)(int64_t)distance;
        if (start <= offset) {
            found = start;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

Elf_Scn *elf_find_section(Elf *elf, const char *name)
{
    size_t names = 0;
    if (!elf || elf_getshdrstrndx(elf, &names) < 0)
        return nullptr;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), name) == 0)
            return section;
    }
    return nullptr;
}

char *bytes_to_hex(const void *bytes, size_t size)
{
    GString *text = g_string_new(nullptr);
    for (size_t i = 0; i < MIN(size, 64); i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, FALSE);
}

char *elf_build_id(Elf *elf)
{
    const void *bytes = nullptr;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    return size > 0 ? bytes_to_hex(bytes, (size_t)size) : nullptr;
}
