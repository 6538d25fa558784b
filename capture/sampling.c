#include "capture/sampling.h"

#include <stdlib.h>

#include "capture/sampler.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/model/activity.h"
#include "lib/procfs/access.h"
#include "lib/procfs/descriptors.h"
#include "lib/procfs/threads.h"

enum {
    WANTED_SAMPLES = 600,
    MAX_SAMPLED_THREADS = 256,
    TRACED_SAMPLES_PER_READING = 4,
    MAX_TRACED_THREADS = 4,
    VECTOR_READINGS = 32,
    MAX_SAME_LOOP_DISTANCE = 4096, /* Between two threads' pcs, in bytes. */
    STALE_READINGS = 2,
};

static constexpr double MIN_PERIOD_SECONDS = 150e-6;

struct Sampling {
    Target *target;
    double window;
    GHashTable *samplers; /* Thread to Sampler, or to NULL where perf was refused. */
    GHashTable *code;     /* Address to the Sample that was first there. */
};

Sampling *sampling_new(Target *target, double window)
{
    Sampling *sampling = g_new(Sampling, 1);
    *sampling =
        (Sampling){target, window, g_hash_table_new_full(nullptr, nullptr, nullptr, sampler_free),
                   g_hash_table_new_full(nullptr, nullptr, nullptr, g_free)};
    return sampling;
}

void sampling_free(Sampling *sampling)
{
    g_hash_table_unref(sampling->samplers);
    g_hash_table_unref(sampling->code);
    g_free(sampling);
}

static void note_instruction(Sampling *sampling, Sample *sample)
{
    const Memory *memory = &sampling->target->memory;
    uint64_t pc = registers_pc(&sample->registers);
    Sample *known = g_hash_table_lookup(sampling->code, GSIZE_TO_POINTER(pc));
    if (!known) {
        uint8_t code[CODE_WINDOW] = {};
        const Mapping *mapping = maps_find(memory->maps, pc);
        (void)memory_code_before(memory, pc, code);
        known = g_new0(Sample, 1);
        known->in_call = arch_follows_system_call(code);
        known->in_vdso = !known->in_call && mapping && g_str_equal(mapping->path, "[vdso]");
        known->reads_clock = known->in_vdso || arch_follows_clock_read(code);
        known->hints_spin = arch_follows_spin_hint(code);
        g_hash_table_insert(sampling->code, GSIZE_TO_POINTER(pc), known);
    }
    known->registers = sample->registers;
    known->in_kernel = sample->in_kernel;
    *sample = *known;
}

static void sample_by_stopping(const Thread *thread)
{
    for (int i = 0; i < TRACED_SAMPLES_PER_READING; i++) {
        PtraceSample ptrace_sample;
        if (!access_ptrace_sample(thread->tid, PTRACE_SAMPLE_REGISTERS, &ptrace_sample))
            return;
        g_array_append_val(thread->samples, ((Sample){.registers = ptrace_sample.registers}));
        sleep_seconds(MIN_PERIOD_SECONDS);
    }
}

static void start_new_samplers(Sampling *sampling)
{
    const Process *process = sampling->target->process;
    unsigned running = 0;
    FOR_EACH(Thread, thread, process->threads)
        running += thread->last.state == 'R';
    /* They share the CPUs with everything else that is ready to run. */
    g_autofree char *load = running ? read_file("/proc/loadavg") : nullptr;
    g_auto(GStrv) fields = g_strsplit(load ?: "", " ", -1);
    if (g_strv_length(fields) > 3)
        running = MAX(running + 1, (unsigned)strtoul(fields[3], nullptr, 10)) - 1;
    double cpu_each = sampling->window * MIN(1, (double)g_get_num_processors() / MAX(running, 1));
    FOR_EACH(Thread, thread, process->threads) {
        if (thread->last.state != 'R' || thread->samples ||
            g_hash_table_size(sampling->samplers) >= MAX_SAMPLED_THREADS ||
            !descriptors_are_available())
            continue;
        thread->samples = g_array_new(FALSE, FALSE, sizeof(Sample));
        double period = MAX(cpu_each / WANTED_SAMPLES, MIN_PERIOD_SECONDS);
        g_hash_table_insert(sampling->samplers, thread, sampler_of_registers(thread->tid, period));
    }
}

/* On a crowded machine a thread that yields gets too little CPU time for perf to catch it, but each
 * reading finds it waiting in the call. */
static void sample_by_reading(const Thread *thread)
{
    const ThreadState *state = &thread->last;
    Sample sample = {.registers = state->registers, .in_kernel = true};
    if (state->state == 'R' && !state->on_cpu && state->call.kind == CALL_YIELD)
        g_array_append_val(thread->samples, sample);
}

void sampling_continue(Sampling *sampling)
{
    start_new_samplers(sampling);
    unsigned traced = 0;
    FOR_EACH(Thread, thread, sampling->target->process->threads) {
        if (!thread->samples)
            continue;
        guint seen = thread->samples->len;
        Sampler *sampler = g_hash_table_lookup(sampling->samplers, thread);
        if (sampler)
            sampler_take_registers(sampler, thread->samples);
        else if (!thread->wait_key && !activity_has_effects(thread) &&
                 traced++ < MAX_TRACED_THREADS)
            sample_by_stopping(thread);
        if (seen == thread->samples->len)
            sample_by_reading(thread);
        for (; seen < thread->samples->len; seen++)
            note_instruction(sampling, &g_array_index(thread->samples, Sample, seen));
    }
}

static void let_it_run(const Thread *thread)
{
    ThreadState before;
    ThreadState now;
    double due = monotonic_seconds() + 0.1;
    if (!thread_read_proc(thread->process->pid, thread->tid, &before, nullptr))
        return;
    do
        sleep_seconds(0.001);
    while (thread_read_proc(thread->process->pid, thread->tid, &now, nullptr) &&
           now.cpu_ns - before.cpu_ns < 200000 && monotonic_seconds() < due);
}

/* A loop soon runs out of values that it has not held before. A computation never does. */
static Vectors watch_vectors(const Thread *thread)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    PtraceSample ptrace_sample;
    for (int i = 0, stale = 0; i < VECTOR_READINGS; i++) {
        if (i > 0)
            let_it_run(thread);
        if (!access_ptrace_sample(thread->tid, PTRACE_SAMPLE_VECTORS, &ptrace_sample))
            return VECTORS_UNKNOWN;
        guint known = g_hash_table_size(seen);
        for (size_t j = 0; j < VECTOR_WORDS; j++)
            g_hash_table_add(seen, GSIZE_TO_POINTER(ptrace_sample.words[j]));
        if (g_hash_table_size(seen) == known && ++stale == STALE_READINGS)
            return VECTORS_SAME;
    }
    return VECTORS_CHANGING;
}

static uint64_t sampled_pc(const Thread *thread)
{
    return registers_pc(&g_array_index(thread->samples, Sample, 0).registers);
}

void sampling_check_vectors(Target *target, const CaptureAdvisor *advisor, Snapshot *snapshot)
{
    const Thread *checked = nullptr;
    unsigned checks = 0;
    FOR_EACH(Thread, thread, target->process->threads) {
        Loop loop = advisor->examine_loop(thread, &snapshot->clocks);
        if (loop.kind != LOOP_REPEATS || loop.makes_calls || loop.reads_clock)
            continue;
        if (checks++ < MAX_TRACED_THREADS) {
            thread->vectors = watch_vectors(thread);
            checked = thread;
        } else if (checked && llabs((long long)(sampled_pc(thread) - sampled_pc(checked))) <
                                  MAX_SAME_LOOP_DISTANCE) {
            thread->vectors = checked->vectors;
        }
        if (thread->vectors == VECTORS_CHANGING)
            return;
        if (thread->vectors == VECTORS_UNKNOWN)
            snapshot_add_gap(snapshot, "vector registers",
                             "ptrace was refused, so a bare loop cannot be told from arithmetic");
    }
}
