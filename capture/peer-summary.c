#include "capture/peer-summary.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/gpu/client-traits.h"

static void copy_state(ThreadState *to, const ThreadState *from)
{
    to->tid = from->tid;
    g_strlcpy(to->name, from->name, sizeof(to->name));
    to->state = from->state;
    to->on_cpu = from->on_cpu;
    to->cpu_ns = from->cpu_ns;
    to->queued_ns = from->queued_ns;
    to->timeslices = from->timeslices;
    to->registers.abi = from->registers.abi;
    to->call.number = -1;
    to->call.kind = from->call.kind;
    to->has_activity = from->has_activity;
    to->activity.ioctl.count = from->activity.ioctl.count;
    to->activity.ioctl.errors = from->activity.ioctl.errors;
    to->activity.ioctl.restarts = from->activity.ioctl.restarts;
    memcpy(to->activity.signals, from->activity.signals, sizeof(to->activity.signals));
    memcpy(to->activity.calls, from->activity.calls, sizeof(to->activity.calls));
}

static void copy_thread(Thread *to, const Thread *from)
{
    to->tid = from->tid;
    to->inner_tid = from->inner_tid;
    copy_state(&to->first, &from->first);
    copy_state(&to->last, &from->last);
    to->wait_key = from->wait_key != 0;
    to->has_moved = from->has_moved;
    to->was_in_event_loop = from->was_in_event_loop;
    to->moved_data = from->moved_data;
    to->vectors = from->vectors;
    wait_clear(&to->wait);
    to->wait = wait_copy_concealed(&from->wait);
}

static void copy_process(Process *to, const Process *from)
{
    to->is_frozen = from->is_frozen;
    to->awaited_signals = from->awaited_signals;
    to->has_timer = from->has_timer;
    to->timer_signals = from->timer_signals;
    to->seconds = from->seconds;
    to->threads_changed = from->threads_changed;
    to->counts_calls = from->counts_calls;
    to->memory.copy_count = from->memory.copy_count;
    to->device_state = from->device_state;
}

/* Samples without register values, which loop_examine classifies as it did the originals if those
 * repeated. The program counter only says whether it equals the first sample's. */
static GArray *blank_samples(const GArray *samples)
{
    GArray *blanks = g_array_new(FALSE, TRUE, sizeof(Sample));
    g_array_set_size(blanks, samples->len);
    for (guint i = 0; i < samples->len; i++) {
        const Sample *sample = &g_array_index(samples, Sample, i);
        Sample *blank = &g_array_index(blanks, Sample, i);
        blank->registers.abi = sample->registers.abi;
        registers_set(&blank->registers, sample->registers.abi->pc,
                      registers_pc(&sample->registers) !=
                          registers_pc(&g_array_index(samples, Sample, 0).registers));
        blank->in_kernel = sample->in_kernel;
        blank->in_call = sample->in_call;
        blank->in_vdso = sample->in_vdso;
        blank->reads_clock = sample->reads_clock;
        blank->hints_spin = sample->hints_spin;
    }
    return blanks;
}

static void write_value(GByteArray *bytes, const void *value, size_t size)
{
    g_byte_array_append(bytes, value, (guint)size);
}

static void read_value(const uint8_t **cursor, void *value, size_t size)
{
    memcpy(value, *cursor, size);
    *cursor += size;
}

/* `array` may be NULL. */
static void write_array(GByteArray *bytes, const GArray *array, size_t element_size)
{
    int length = array ? (int)array->len : -1;
    write_value(bytes, &length, sizeof(length));
    if (length > 0)
        write_value(bytes, array->data, array->len * element_size);
}

static void read_array(const uint8_t **cursor, GArray **array, size_t element_size)
{
    int length;
    read_value(cursor, &length, sizeof(length));
    g_clear_pointer(array, g_array_unref);
    if (length < 0)
        return;
    *array = g_array_new(FALSE, FALSE, (guint)element_size);
    g_array_append_vals(*array, *cursor, (guint)length);
    *cursor += (size_t)length * element_size;
}

static void write_thread(GByteArray *bytes, const Thread *thread, const bool *working_threads)
{
    Thread summary = {};
    copy_thread(&summary, thread);
    /* Progress shows in registers and memory, so only the conclusion is passed on. */
    bool is_working = working_threads && working_threads[thread->index];
    summary.moved_data = summary.moved_data || is_working;
    g_autoptr(GArray) samples = working_threads && !is_working && thread->samples
                                    ? blank_samples(thread->samples)
                                    : nullptr;
    write_value(bytes, &summary, sizeof(summary));
    write_array(bytes, thread->wait.peers, sizeof(pid_t));
    write_array(bytes, samples, sizeof(Sample));
}

void peer_summary_write(GByteArray *bytes, const Process *process, const bool *working_threads)
{
    Process summary = {};
    copy_process(&summary, process);
    write_value(bytes, &summary, sizeof(summary));
    write_value(bytes, &process->traits->display, sizeof(process->traits->display));
    write_array(bytes, process->connections, sizeof(Connection));
    write_value(bytes, &process->threads->len, sizeof(process->threads->len));
    FOR_EACH(Thread, thread, process->threads)
        write_thread(bytes, thread, working_threads);
}

const uint8_t *peer_summary_read(const uint8_t *bytes, Snapshot *snapshot, Process *process)
{
    Process summary;
    guint thread_count;
    read_value(&bytes, &summary, sizeof(summary));
    copy_process(process, &summary);
    if (!process->traits) {
        process->descriptors = g_array_new(FALSE, FALSE, sizeof(Descriptor));
        process->traits = client_traits_read(process->tid, nullptr, process->descriptors);
    }
    read_value(&bytes, &process->traits->display, sizeof(process->traits->display));
    read_array(&bytes, &process->connections, sizeof(Connection));
    read_value(&bytes, &thread_count, sizeof(thread_count));
    for (guint i = 0; i < thread_count; i++) {
        Thread received;
        read_value(&bytes, &received, sizeof(received));
        Thread *thread = i < process->threads->len
                             ? process->threads->pdata[i]
                             : snapshot_add_thread(snapshot, process, &received.first);
        copy_thread(thread, &received);
        read_array(&bytes, &thread->wait.peers, sizeof(pid_t));
        read_array(&bytes, &thread->samples, sizeof(Sample));
    }
    return bytes;
}
