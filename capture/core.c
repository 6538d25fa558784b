#include "capture/core.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/procfs.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/files.h"
#include "lib/base/timed-task.h"
#include "lib/procfs/proc.h"

static constexpr double PREPARING_SECONDS = 20;
static constexpr uint64_t MAX_CORE_SIZE = 1ULL << 40;
/* In /proc/PID/pagemap: present, or swapped out. */
static constexpr uint64_t PAGE_IS_USED = 3ULL << 62;

enum {
    CHUNK_PAGES = 256,
    MAX_SHARED_READ = 4 << 20,
};

struct Core {
    const Target *target;
    char *usage; /* /proc/PID/smaps */
    char *vector;
    gsize vector_size;
    int pagemap;
    GArray *segments; /* Elf64_Phdr */
};

static uint64_t get_page_size(void)
{
    return (uint64_t)getpagesize();
}

static void read_files(void *data)
{
    Core *core = data;
    pid_t tid = core->target->process->tid;
    g_autofree char *vector = g_strdup_printf("/proc/%d/auxv", tid);
    g_autofree char *pagemap = g_strdup_printf("/proc/%d/pagemap", tid);
    core->usage = read_file("/proc/%d/smaps", tid);
    core->pagemap = open(pagemap, O_RDONLY | O_CLOEXEC);
    (void)g_file_get_contents(vector, &core->vector, &core->vector_size, nullptr);
}

/* Only reading shows what others have put in shared memory, and it allocates the pages that nobody
 * has used. */
static bool is_read_whole(const Mapping *mapping)
{
    if (mapping->shared)
        return mapping->end - mapping->start <= MAX_SHARED_READ &&
               (mapping->deleted || g_str_has_prefix(mapping->path, "/dev/shm/"));
    return g_str_equal(mapping->path, "[vdso]");
}

/* As the kernel would choose: what no file holds, and of each ELF file the page with its build id.
 */
static uint64_t size_to_save(const Mapping *mapping, const char *usage)
{
    const char *flags = proc_field(usage, "VmFlags") ?: "";
    g_autofree char *words = g_strdup_printf(" %.*s ", (int)strcspn(flags, "\n"), flags);
    if (!memory_is_plain(mapping) || strstr(words, " dd ") || strstr(words, " io "))
        return 0;
    bool is_in_no_file = mapping->deleted || !mapping->inode;
    bool has_own_pages = proc_field_number(usage, is_in_no_file ? "Rss" : "Anonymous", 10) ||
                         proc_field_number(usage, "Swap", 10) || is_read_whole(mapping);
    if (has_own_pages)
        return mapping->end - mapping->start;
    return mapping->inode && mapping->offset == 0 && !mapping->shared ? get_page_size() : 0;
}

static uint64_t choose_segments(Core *core, Snapshot *snapshot)
{
    const Maps *maps = core->target->memory.maps;
    uint64_t total = 0;
    const char *usage = core->usage;
    for (const Mapping *mapping = maps->items; mapping < maps->items + maps->count; mapping++) {
        /* Both lists rise, and smaps is the later of the two. */
        while (*usage && g_ascii_strtoull(usage, nullptr, 16) < mapping->start) {
            usage = strchrnul(strstr(usage, "VmFlags:") ?: "", '\n');
            usage += *usage != '\0';
        }
        Elf64_Phdr segment = {
            .p_type = PT_LOAD,
            .p_flags =
                PF_R * mapping->readable | PF_W * mapping->writable | PF_X * mapping->executable,
            .p_vaddr = mapping->start,
            .p_filesz = size_to_save(mapping, usage),
            .p_memsz = mapping->end - mapping->start,
            .p_align = get_page_size(),
        };
        if (mapping->shared && mapping->deleted && !is_read_whole(mapping) &&
            proc_field_number(usage, "Rss", 10) * 1024 < segment.p_memsz)
            snapshot_add_gap(
                snapshot, "part of the core file",
                "of large shared memory, it has only the pages that this process has touched");
        total += segment.p_filesz;
        if (segment.p_filesz > 0)
            g_array_append_val(core->segments, segment);
    }
    return total;
}

Core *core_prepare(const Target *target, Snapshot *snapshot)
{
    g_autoptr(Core) core = g_new(Core, 1);
    *core =
        (Core){target, .pagemap = -1, .segments = g_array_new(FALSE, FALSE, sizeof(Elf64_Phdr))};
    const char *refusal = nullptr;
    if (process_main_thread(target->process)->last.registers.abi->word_size != sizeof(uint64_t))
        refusal = "it is a 32-bit program";
    else if (target->memory.fd >= 0 && !timed_task_run(PREPARING_SECONDS, read_files, core))
        core = nullptr;
    if (!refusal && (!core || !core->usage || core->pagemap < 0))
        refusal = "its memory could not be read";
    else if (!refusal && (choose_segments(core, snapshot) > MAX_CORE_SIZE ||
                          core->segments->len >= PN_XNUM - 1))
        refusal = "it has over 1 TiB, or over 65,000 mappings, in use";
    if (!refusal)
        return g_steal_pointer(&core);
    snapshot_add_gap(snapshot, "the core file", "%s", refusal);
    return nullptr;
}

void core_free(Core *core)
{
    if (!core)
        return;
    g_free(core->usage);
    g_free(core->vector);
    fd_clear(&core->pagemap);
    g_array_unref(core->segments);
    g_free(core);
}

static void append_padded(GString *out, const void *bytes, size_t size, size_t unit)
{
    g_string_append_len(out, bytes, (gssize)size);
    while (out->len % unit)
        g_string_append_c(out, '\0');
}

static void add_note(GString *notes, Elf64_Word type, const void *contents, size_t size)
{
    const Elf64_Nhdr header = {sizeof("CORE"), (Elf64_Word)size, type};
    append_padded(notes, &header, sizeof(header), 4);
    append_padded(notes, "CORE", sizeof("CORE"), 4);
    append_padded(notes, contents, size, 4);
}

static void add_files_note(GString *notes, const Maps *maps)
{
    g_autoptr(GString) table =
        g_string_new_len((const char *)(uint64_t[]){0, get_page_size()}, 2 * sizeof(uint64_t));
    g_autoptr(GString) names = g_string_new(nullptr);
    uint64_t count = 0;
    for (const Mapping *mapping = maps->items; mapping < maps->items + maps->count; mapping++) {
        const uint64_t entry[] = {mapping->start, mapping->end, mapping->offset / get_page_size()};
        if (!mapping->inode || mapping->deleted || !memory_is_plain(mapping))
            continue;
        append_padded(table, entry, sizeof(entry), 1);
        append_padded(names, mapping->path, strlen(mapping->path) + 1, 1);
        count++;
    }
    memcpy(table->str, &count, sizeof(count));
    append_padded(table, names->str, names->len, 1);
    add_note(notes, NT_FILE, table->str, table->len);
}

static GString *make_notes(const Core *core)
{
    const Process *process = core->target->process;
    GString *notes = g_string_new(nullptr);
    prpsinfo_t about = {.pr_pid = process->pid, .pr_ppid = process->stat.parent};
    g_strlcpy(about.pr_fname, process->stat.name, sizeof(about.pr_fname));
    g_strlcpy(about.pr_psargs, process->exe ?: "", sizeof(about.pr_psargs));
    add_note(notes, NT_PRPSINFO, &about, sizeof(about));
    FOR_EACH(Thread, thread, process->threads) {
        prstatus_t status = {.pr_pid = thread->tid};
        if (!thread->stack.memory)
            continue;
        arch_registers_to_core(&thread->stack.registers, status.pr_reg);
        add_note(notes, NT_PRSTATUS, &status, sizeof(status));
    }
    add_note(notes, NT_AUXV, core->vector, core->vector_size);
    add_files_note(notes, process->maps);
    return notes;
}

/* Sets `total` to the size of the whole file. */
static GString *make_head(const Core *core, uint64_t *total)
{
    uint64_t page_size = get_page_size();
    g_autoptr(GString) notes = make_notes(core);
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = abi_get(0)->elf_machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (Elf64_Half)(core->segments->len + 1),
    };
    const Elf64_Phdr note = {PT_NOTE, .p_offset = sizeof(header) + header.e_phnum * sizeof(note),
                             .p_filesz = notes->len};
    GString *head = g_string_new_len((const char *)&header, sizeof(header));
    append_padded(head, &note, sizeof(note), 1);
    *total = (note.p_offset + notes->len + page_size - 1) / page_size * page_size;
    FOR_EACH_VALUE(Elf64_Phdr, segment, core->segments) {
        segment->p_offset = *total;
        *total += segment->p_filesz;
        append_padded(head, segment, sizeof(*segment), 1);
    }
    append_padded(head, notes->str, notes->len, page_size);
    return head;
}

/* Reading a page that the process has never used would make it pay for one. */
static void read_chunk(const Core *core, uint64_t address, size_t pages, char *chunk)
{
    const Memory *memory = &core->target->memory;
    const Mapping *mapping = maps_find(memory->maps, address);
    bool has_backing = (mapping->inode && !mapping->shared) || is_read_whole(mapping);
    uint64_t page_size = get_page_size();
    uint64_t states[CHUNK_PAGES] = {};
    (void)!pread(core->pagemap, states, pages * sizeof(*states),
                 (off_t)(address / page_size * sizeof(*states)));
    memset(chunk, 0, pages * page_size);
    for (size_t first = 0, end; first < pages; first = end + 1) {
        for (end = first; end < pages && (has_backing || states[end] & PAGE_IS_USED);)
            end++;
        (void)memory_read_some(memory, address + first * page_size, chunk + first * page_size,
                               (end - first) * page_size);
    }
}

/* A running thread's stack has moved on from its registers. */
static void restore_stacks(const Process *process, uint64_t address, size_t size, char *chunk)
{
    FOR_EACH(Thread, thread, process->threads) {
        gsize length = 0;
        const char *copy =
            thread->stack.memory ? g_bytes_get_data(thread->stack.memory, &length) : nullptr;
        uint64_t sp = registers_sp(&thread->stack.registers);
        uint64_t start = MAX(sp, address);
        uint64_t end = MIN(sp + length, address + size);
        if (copy && start < end)
            memcpy(chunk + (start - address), copy + (start - sp), end - start);
    }
}

void core_write(const Core *core, const CoreSink *sink)
{
    uint64_t page_size = get_page_size();
    uint64_t total;
    g_autoptr(GString) head = make_head(core, &total);
    g_autofree char *chunk = g_malloc(CHUNK_PAGES * page_size);
    sink->begin(sink->data, total);
    sink->append(sink->data, head->str, head->len);
    FOR_EACH_VALUE(Elf64_Phdr, segment, core->segments) {
        for (uint64_t done = 0; done < segment->p_filesz; done += CHUNK_PAGES * page_size) {
            size_t pages = MIN((segment->p_filesz - done) / page_size, CHUNK_PAGES);
            read_chunk(core, segment->p_vaddr + done, pages, chunk);
            restore_stacks(core->target->process, segment->p_vaddr + done, pages * page_size,
                           chunk);
            sink->append(sink->data, chunk, pages * page_size);
        }
    }
}
