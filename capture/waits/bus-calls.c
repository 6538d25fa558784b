#include "capture/waits/bus-calls.h"

#include <math.h>

#include "capture/waits/bus-clients.h"
#include "capture/waits/descriptors.h"
#include "lib/base/each.h"
#include "lib/model/libraries.h"
#include "lib/procfs/descriptors.h"

/* A D-Bus library's innermost frame is this near to the top of the stack of a thread that is in a
 * call, and of one that reads the replies in an event loop. */
static constexpr size_t CALLER_STACK_BYTES = 768;
static constexpr size_t READER_STACK_BYTES = 4096;

/* A longer chain of locks is likely a cycle. */
static constexpr unsigned MAX_OWNER_COUNT = 16;

/* A stale return address also counts, so a capture may include a few processes to no purpose. */
static bool may_be_in_bus_library(const Target *target, const Thread *thread, size_t depth)
{
    const Registers *registers = &thread->last.registers;
    size_t word_size = registers->abi->word_size;
    g_autofree uint8_t *bytes = g_malloc(depth);
    size_t size = memory_read_some(&target->memory, registers_sp(registers), bytes, depth);
    for (size_t offset = 0; offset + word_size <= size; offset += word_size) {
        uint64_t word = 0;
        memcpy(&word, bytes + offset, word_size);
        const Mapping *mapping = maps_find(target->memory.maps, GUINT64_FROM_LE(word));
        if (mapping && mapping->executable && library_has_role(mapping->path, LIBRARY_BUS))
            return true;
    }
    return false;
}

static const Thread *find_main_blocker(const Process *process)
{
    const Thread *thread = process_main_thread(process);
    for (guint i = 0; thread && thread->wait.owner && i < MAX_OWNER_COUNT; i++)
        thread = process_find_inner(process, thread->wait.owner);
    return thread;
}

/* libdbus and sd-bus poll the socket, GDBus an eventfd, and QtDBus waits for a condition. */
static bool has_wait_of_caller(const Thread *thread)
{
    const Wait *wait = &thread->wait;
    return wait->kind == WAIT_CONDITION ||
           (wait->kind == WAIT_POLL && wait->descriptors.is_exclusive &&
            !wait->descriptors.is_event_loop);
}

/* Returns whether the thread polls any socket. */
static bool add_polled_sockets(const Target *target, const Thread *thread, GArray *inodes)
{
    guint count = inodes->len;
    g_autoptr(GArray) awaited = descriptor_wait_list(target, &thread->last);
    FOR_EACH_VALUE(EpollEntry, entry, awaited) {
        uint64_t inode =
            descriptor_inode(descriptors_find(target->process->descriptors, entry->fd), "socket");
        if (inode)
            g_array_append_val(inodes, inode);
    }
    return inodes->len > count;
}

/* A library with a thread of its own reads the reply there. Returns the least of such threads'
 * timeouts. */
static double add_sockets_of_readers(const Target *target, GArray *inodes)
{
    double timeout = INFINITY;
    FOR_EACH(Thread, thread, target->process->threads)
        if (thread->wait.kind == WAIT_POLL &&
            may_be_in_bus_library(target, thread, READER_STACK_BYTES) &&
            add_polled_sockets(target, thread, inodes))
            timeout = MIN(timeout, thread->wait.timeout);
    return timeout;
}

void bus_call_read(CaptureSession *session, const Target *target)
{
    Process *process = target->process;
    const Thread *caller = process->is_private ? nullptr : find_main_blocker(process);
    if (!caller || !has_wait_of_caller(caller) ||
        !may_be_in_bus_library(target, caller, CALLER_STACK_BYTES))
        return;
    g_autoptr(GArray) inodes = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool is_polling = caller->wait.kind == WAIT_POLL;
    double reader_timeout = is_polling && add_polled_sockets(target, caller, inodes)
                                ? INFINITY
                                : add_sockets_of_readers(target, inodes);
    process->bus_call = (BusCall){
        .tid = caller->tid,
        .timeout = is_polling ? caller->wait.timeout : MIN(caller->wait.timeout, reader_timeout),
        .clients = bus_clients_read(session, caller, inodes),
    };
}
