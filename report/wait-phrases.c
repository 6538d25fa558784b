#include "report/wait-phrases.h"

#include <inttypes.h>
#include <math.h>

#include "lib/base/text.h"
#include "lib/model/stacks.h"

static char *named(const char *kind, const Thread *thread)
{
    const Wait *wait = &thread->wait;
    if (thread->process->is_private)
        return g_strdup_printf("for a %s", kind);
    if (wait->futex.symbol)
        return g_strdup_printf("for %s %s", kind, wait->futex.symbol);
    return g_strdup_printf("for the %s at 0x%" PRIx64, kind, wait_get_futex(wait)->address);
}

static const char *condition_kind(const Stack *stack)
{
    if (stack_top_has_role(stack, FUNCTION_CONDITION))
        return "condition variable";
    if (stack_top_has_role(stack, FUNCTION_BARRIER))
        return "barrier";
    if (stack_top_has_role(stack, FUNCTION_ONCE | FUNCTION_STATIC_GUARD))
        return "one-time initialisation";
    return stack_top_has_role(stack, FUNCTION_SEMAPHORE) ? "semaphore" : "futex";
}

/* Of the futexes in a futex_waitv, only the first is named. */
static char *phrase_condition(const Thread *thread)
{
    const SystemCall *call = &thread->last.call;
    uint32_t futex_count = syscall_is_futex_waitv(call) ? (uint32_t)call->arguments[1] : 1;
    g_autofree char *first = named(condition_kind(&thread->stack), thread);
    return futex_count > 1 ? g_strdup_printf("%s or %u more", first, futex_count - 1)
                           : g_steal_pointer(&first);
}

static char *phrase_call(const Thread *thread)
{
    const ThreadState *state = &thread->last;
    const SystemCall *call = &state->call;
    const Descriptor *file =
        descriptors_find(thread->process->descriptors, (int)call->arguments[0]);
    const Wait *wait = &thread->wait;
    const DeviceWait *device = wait_get_device(wait);
    if (wait->kind == WAIT_DEVICE && !thread->process->is_private) {
        g_autofree char *name = device->ioctl_name
                                    ? g_strdup(device->ioctl_name)
                                    : g_strdup_printf("ioctl 0x%x", (uint32_t)call->arguments[1]);
        if (device->path)
            return g_strdup_printf("in %s on %s (%s)", name, device->path, device->driver);
        return g_strdup_printf("in %s for %s%s of a %s", call->kind == CALL_IOCTL ? name : "poll",
                               device->fence_name ? "fence " : "the fences",
                               device->fence_name ?: "",
                               device->is_sync_file ? "sync_file" : "dma-buf");
    }
    if (thread->process->stat.is_kernel_thread && thread->kernel_frames &&
        thread->kernel_frames->len > 0)
        return g_strdup_printf("in %s", (const char *)thread->kernel_frames->pdata[0]);
    if (call->kind == CALL_IOCTL && !thread->process->is_private)
        return g_strdup_printf("in ioctl 0x%x on %s", (uint32_t)call->arguments[1],
                               file ? file->target : "a closed descriptor");
    const char *name = syscall_name(state->registers.abi, call->number);
    return name ? g_strdup_printf("in the system call %s", name) : g_strdup("in the kernel");
}

static const char *get_awaited_name(const DescriptorWait *wait)
{
    switch (wait->type) {
    case AWAITED_FILE:
        return wait->path ?: "a file";
    case AWAITED_PIPE:
        return "a pipe";
    case AWAITED_SOCKET:
        return "a socket";
    case AWAITED_TERMINAL:
        return "a terminal";
    case AWAITED_EVENTFD:
        return "an eventfd";
    case AWAITED_PIDFD:
        return "a process's exit";
    case AWAITED_SEVERAL:
        return "several descriptors";
    case AWAITED_EMPTY_SET:
        return "an empty set of descriptors";
    case AWAITED_UNKNOWN:
        break;
    }
    return "a descriptor";
}

static char *phrase_io_uring(const Wait *wait)
{
    if (isinf(wait->timeout))
        return g_strdup("for io_uring completions");
    g_autofree char *duration = text_duration(wait->timeout);
    return g_strdup_printf("for io_uring completions with a timeout of %s", duration);
}

char *phrase_wait(const Node *node)
{
    const Thread *thread = node->thread;
    const Wait *wait = &thread->wait;
    if (stack_is_in_bus_call(&thread->stack) &&
        (wait->kind == WAIT_POLL || wait->kind == WAIT_CONDITION))
        return g_strdup("for a D-Bus reply");
    const char *object = get_awaited_name(wait_get_descriptors(wait));
    switch (wait->kind) {
    case WAIT_MUTEX:
        return named("mutex", thread);
    case WAIT_RWLOCK:
        return named("rwlock", thread);
    case WAIT_STREAM_LOCK:
        return g_strdup("for a stdio stream's lock");
    case WAIT_BARE_LOCK:
        return stack_top_has_role(&thread->stack, FUNCTION_ALLOCATOR)
                   ? g_strdup("for malloc's lock")
                   : named("lock", thread);
    case WAIT_GIL:
        return g_strdup("for the GIL");
    case WAIT_JOIN:
        return g_strdup("to join a thread");
    case WAIT_CONDITION:
        return thread_waits_for_lock(thread) ? named("lock", thread) : phrase_condition(thread);
    case WAIT_READ:
        return g_strdup_printf("to read from %s", object);
    case WAIT_WRITE:
        return g_strdup_printf("to write to %s", object);
    case WAIT_POLL:
        return g_strdup_printf("on %s", object);
    case WAIT_FILE_LOCK:
        return g_strdup_printf("for a lock on %s", object);
    case WAIT_CHILD:
        return g_strdup("for a child to exit");
    case WAIT_SLEEP:
        return g_strdup(isinf(wait->timeout) ? "in an endless sleep" : "for time to pass");
    case WAIT_PAUSE:
    case WAIT_SIGNAL:
        return g_strdup("for a signal");
    case WAIT_IO_URING:
        return phrase_io_uring(wait);
    case WAIT_NONE:
    case WAIT_OTHER:
    case WAIT_DEVICE:
        break;
    }
    return phrase_call(thread);
}
