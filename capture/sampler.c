#include "capture/sampler.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/base/error.h"

enum {
    /* A power-of-two number of pages, for every page size up to this. */
    RING_SIZE = 1 << 16,
    /* A record's size must fit in 16 bits. */
    STACK_SAMPLE_SIZE = 60000,
    STACK_PERIOD_NS = 20000,
    RECORD_WORDS = RING_SIZE / sizeof(uint64_t),
};

struct Sampler {
    int fd;
    struct perf_event_mmap_page *ring;
};

static size_t mapping_size(void)
{
    return (size_t)getpagesize() + RING_SIZE;
}

static int open_event(pid_t tid, const struct perf_event_attr *attributes)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Samples in the kernel too, if that is allowed. */
static Sampler *sampler_open(pid_t tid, struct perf_event_attr attributes)
{
    attributes.size = sizeof(attributes);
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_TASK_CLOCK;
    attributes.sample_type |= PERF_SAMPLE_REGS_USER;
    attributes.sample_regs_user = arch_perf_register_mask();
    attributes.exclude_callchain_user = 1;
    auto_fd int fd = open_event(tid, &attributes);
    attributes.exclude_kernel = attributes.exclude_callchain_kernel = 1;
    if (fd < 0)
        fd = open_event(tid, &attributes);
    void *ring = fd < 0 ? MAP_FAILED
                        : mmap(nullptr, mapping_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return nullptr;
    Sampler *sampler = g_new(Sampler, 1);
    *sampler = (Sampler){fd_steal(&fd), ring};
    return sampler;
}

Sampler *sampler_of_registers(pid_t tid, double period_seconds)
{
    return sampler_open(
        tid, (struct perf_event_attr){.sample_period = (uint64_t)(period_seconds * 1e9)});
}

Sampler *sampler_of_stack(pid_t tid)
{
    Sampler *sampler =
        sampler_open(tid, (struct perf_event_attr){
                              .sample_period = STACK_PERIOD_NS,
                              .sample_type = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER,
                              .sample_stack_user = STACK_SAMPLE_SIZE,
                              .disabled = 1,
                          });
    if (sampler)
        (void)ioctl(sampler->fd, PERF_EVENT_IOC_REFRESH, 1);
    return sampler;
}

void sampler_free(void *item)
{
    Sampler *sampler = item;
    if (!sampler)
        return;
    munmap(sampler->ring, mapping_size());
    close(sampler->fd);
    g_free(sampler);
}

/* Copies the next sample's words, without its header, out of the ring. */
static bool next_sample(Sampler *sampler, uint64_t *words, bool *in_kernel)
{
    struct perf_event_mmap_page *ring = sampler->ring;
    const uint64_t *data = (const uint64_t *)(void *)((char *)ring + ring->data_offset);
    while (ring->data_tail < __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
        size_t start = ring->data_tail / sizeof(*data);
        struct perf_event_header header;
        memcpy(&header, &data[start % RECORD_WORDS], sizeof(header));
        for (size_t i = 1; i < header.size / sizeof(*data); i++)
            words[i - 1] = data[(start + i) % RECORD_WORDS];
        __atomic_store_n(&ring->data_tail, ring->data_tail + header.size, __ATOMIC_RELEASE);
        *in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
        if (header.type == PERF_RECORD_SAMPLE)
            return true;
    }
    return false;
}

/* Returns what follows the registers, or NULL if there are none. */
static const uint64_t *parse_registers(const uint64_t *words, Registers *registers)
{
    if (words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return nullptr;
    arch_registers_from_perf(words + 1, words[0] == PERF_SAMPLE_REGS_ABI_32, registers);
    return words + 1 + __builtin_popcountll(arch_perf_register_mask());
}

static uint64_t record[RECORD_WORDS];

void sampler_take_registers(Sampler *sampler, GArray *samples)
{
    for (Sample sample = {}; next_sample(sampler, record, &sample.in_kernel);)
        if (parse_registers(record, &sample.registers))
            g_array_append_val(samples, sample);
}

bool sampler_take_stack(Sampler *sampler, Stack *stack, GArray *kernel_addresses)
{
    bool in_kernel;
    if (!next_sample(sampler, record, &in_kernel))
        return false;
    const uint64_t *chain = record + 1;
    for (; chain <= record + record[0]; chain++)
        if (*chain < PERF_CONTEXT_MAX)
            g_array_append_vals(kernel_addresses, chain, 1);
    const uint64_t *copy = parse_registers(chain, &stack->registers);
    if (!copy)
        return false;
    /* The room given, the bytes, and how many of them are filled. */
    stack->memory = g_bytes_new(copy + 1, copy[0] ? copy[1 + copy[0] / sizeof(*copy)] : 0);
    return true;
}
