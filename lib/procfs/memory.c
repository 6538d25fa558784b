#include "lib/procfs/memory.h"

#include <unistd.h>

#include "lib/abi/agent-state.h"

bool memory_is_plain(const Mapping *mapping)
{
    const char *path = mapping ? mapping->path : "";
    bool is_device = (g_str_has_prefix(path, "/dev/") && !g_str_has_prefix(path, "/dev/shm/") &&
                      !g_str_equal(path, "/dev/zero")) ||
                     g_str_has_prefix(path, "/sys/") || g_str_has_prefix(path, "/dmabuf") ||
                     g_str_has_prefix(path, "anon_inode:") || g_str_has_prefix(path, "/i915") ||
                     g_str_has_prefix(path, "[vvar");
    return mapping && mapping->readable && !is_device;
}

bool memory_is_agent_state(const Mapping *mapping)
{
    return g_str_equal(mapping->path, "/memfd:" AGENT_STATE_FILE) &&
           mapping->end - mapping->start >= sizeof(AgentState);
}

size_t memory_read_some(const Memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t done = 0;
    while (done < size) {
        const Mapping *mapping = maps_find(memory->maps, address + done);
        if (!memory_is_plain(mapping))
            break;
        size_t part = MIN(size - done, mapping->end - (address + done));
        ssize_t got = pread(memory->fd, (char *)buffer + done, part, (off_t)(address + done));
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return done;
}

bool memory_read(const Memory *memory, uint64_t address, void *buffer, size_t size)
{
    return memory_read_some(memory, address, buffer, size) == size;
}

uint64_t memory_number(const Memory *memory, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return memory_read(memory, address, &value, MIN(size, sizeof(value))) ? value : 0;
}

bool memory_code_before(const Memory *memory, uint64_t address, uint8_t *code)
{
    const Mapping *mapping = maps_find(memory->maps, address - 1);
    return mapping && mapping->executable &&
           memory_read(memory, address - CODE_WINDOW, code, CODE_WINDOW);
}

static bool read_word(const void *memory, const Abi *abi, uint64_t address, uint64_t *value)
{
    *value = 0;
    return memory_read(memory, address, value, abi->word_size);
}

bool memory_has_thread_descriptor(const Memory *memory, const Abi *abi, uint64_t address)
{
    return address && arch_is_thread_descriptor((WordReader){read_word, memory}, abi, address);
}

uint64_t memory_find_thread_descriptor(const Memory *memory, const Abi *abi, uint64_t address)
{
    uint64_t alignment = abi->thread_descriptor_alignment;
    for (uint64_t start = address & ~(alignment - 1); address - start < abi->thread_descriptor_size;
         start -= alignment)
        if (memory_has_thread_descriptor(memory, abi, start))
            return start;
    return 0;
}
