/* Reads another process's memory. Device memory is never touched: reading it can stall a GPU. */
#pragma once

#include "lib/arch/arch.h"
#include "lib/model/maps.h"

typedef struct {
    int fd; /* /proc/PID/mem, which still works once privileges are dropped; or -1. */
    const Maps *maps;
} Memory;

bool memory_is_plain(const Mapping *mapping);
bool memory_is_agent_state(const Mapping *mapping);
/* Returns how many bytes it read. */
size_t memory_read_some(const Memory *memory, uint64_t address, void *buffer, size_t size);
bool memory_read(const Memory *memory, uint64_t address, void *buffer, size_t size);
/* A number of `size` bytes; 0 if it cannot be read. */
uint64_t memory_number(const Memory *memory, uint64_t address, size_t size);
static inline uint64_t memory_word(const Memory *memory, uint64_t address)
{
    return memory_number(memory, address, sizeof(uint64_t));
}
/* The CODE_WINDOW bytes of code that end at `address`. */
bool memory_code_before(const Memory *memory, uint64_t address, uint8_t *code);
/* Whether glibc's descriptor of a thread is at `address`. */
bool memory_has_thread_descriptor(const Memory *memory, const Abi *abi, uint64_t address);
/* The address of the one that contains `address`; else 0. */
uint64_t memory_find_thread_descriptor(const Memory *memory, const Abi *abi, uint64_t address);
