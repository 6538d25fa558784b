/* Commands, and the calls that wait for them. */
#include "agent/opencl/opencl.h"
#include "agent/operations.h"
#include "agent/queues.h"
#include "agent/sync-objects.h"

typedef struct {
    char name[1024];
    uint64_t history_key;
} Kernel;

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * 0x100000001b3;
}

static uint64_t mix_sizes(uint64_t hash, const Entry *entry, const Word *arguments)
{
    const size_t *sizes =
        ENTRY_IS(entry, clEnqueueNDRangeKernel) ? (const size_t *)arguments[4] : nullptr;
    for (cl_uint i = 0; sizes && (cl_uint)arguments[2] <= 3 && i < (cl_uint)arguments[2]; i++)
        hash = mix(hash, sizes[i]);
    return hash ^ hash >> 32;
}

/* One kernel takes very different times at different sizes, so each size has its own history. */
static void identify_kernel(const Entry *entry, const Word *arguments, Kernel *kernel)
{
    kernel->name[0] = '\0';
    kernel->history_key = 0;
    if ((!ENTRY_IS(entry, clEnqueueNDRangeKernel) && !ENTRY_IS(entry, clEnqueueTask)) ||
        below->clGetKernelInfo((cl_kernel)arguments[1], CL_KERNEL_FUNCTION_NAME,
                               sizeof(kernel->name), kernel->name, nullptr) != CL_SUCCESS)
        return;
    for (const char *c = kernel->name; *c; c++)
        kernel->history_key = mix(kernel->history_key, (unsigned char)*c);
    kernel->history_key = mix_sizes(kernel->history_key, entry, arguments);
}

static void list_events(StateWriter *writer, cl_uint count, const cl_event *events,
                        AgentWait *waits)
{
    for (cl_uint i = 0; events && i < count; i++)
        event_add_wait(writer, waits, (uintptr_t)events[i]);
}

static uint32_t get_order_flags(const Entry *entry, cl_uint wait_count)
{
    bool is_barrier = ENTRY_IS(entry, clEnqueueBarrierWithWaitList);
    bool is_marker =
        ENTRY_IS(entry, clEnqueueMarkerWithWaitList) || ENTRY_IS(entry, clEnqueueMarker);
    return (is_barrier ? FLAG_BARRIER : 0) |
           ((is_barrier || is_marker) && wait_count == 0 ? FLAG_AFTER_ALL : 0);
}

static Command add_command(const Entry *entry, Call *call, const Word *arguments,
                           const Kernel *kernel, const Launch *launch)
{
    cl_uint wait_count = entry->waits_at ? (cl_uint)arguments[entry->waits_at] : 0;
    const CommandInfo info = {
        {kernel->name, kernel->history_key}, get_order_flags(entry, wait_count), launch};
    call_site(call);
    WITH_WRITER(writer);
    Command command = command_add(call, writer, arguments[0], &info);
    if (command.ref)
        list_events(writer, wait_count, (const cl_event *)arguments[entry->waits_at + 1],
                    command.waits);
    return command;
}

static void end_command(cl_int status, AgentRef ref, unsigned fifo)
{
    if (status == CL_COMPLETE)
        command_complete(ref, fifo);
    else
        command_discard(ref);
}

static void CL_CALLBACK on_command_end(cl_event, cl_int status, void *ref)
{
    end_command(status, (uintptr_t)ref, 0);
}

static void CL_CALLBACK on_fifo_command_end(cl_event, cl_int status, void *ref_and_fifo)
{
    end_command(status, (uintptr_t)ref_and_fifo / AGENT_FIFOS,
                (uintptr_t)ref_and_fifo % AGENT_FIFOS);
}

/* A callback on its event is the one way to learn of a command's end with no flush and no wait. */
static void watch_command(AgentRef command, unsigned fifo, cl_event event)
{
    uintptr_t data = fifo ? command * AGENT_FIFOS + fifo : command;
    if (!event ||
        below->clSetEventCallback(event, CL_COMPLETE, fifo ? on_fifo_command_end : on_command_end,
                                  (void *)data) != CL_SUCCESS)
        command_discard(command);
}

static void watch_batch(AgentRef command, void *event)
{
    watch_command(command, 0, event);
    (void)below->clReleaseEvent(event);
}

/* Gives the command's event, which the caller is to release if the program did not ask for it. */
static cl_event forward_for_event(const Entry *entry, Call *call, Word *arguments, Word *result)
{
    cl_event own_event = nullptr;
    cl_event *programs = (cl_event *)arguments[entry->waits_at + 2];
    cl_event *event = programs ?: &own_event;
    arguments[entry->waits_at + 2] = (Word)event;
    *result = opencl_forward(entry, call, arguments);
    arguments[entry->waits_at + 2] = (Word)programs;
    return opencl_status(entry, arguments, *result) == CL_SUCCESS ? *event : nullptr;
}

static Word forward_blocking(const Entry *entry, Call *call, Word *arguments, AgentRef command)
{
    call_block(call, (AgentWait[AGENT_WAITS]){{.on = command}}, 0);
    Word result = opencl_forward(entry, call, arguments);
    command_discard(command);
    return result;
}

/* `launch` is NULL unless the command can start a batch. */
static Word enqueue(const Entry *entry, Call *call, Word *arguments, const Launch *launch)
{
    Kernel kernel;
    Word result;
    bool returns_event = arguments[entry->waits_at + 2];
    identify_kernel(entry, arguments, &kernel);
    Command command = add_command(entry, call, arguments, &kernel, launch);
    if (entry->blocks_at && (cl_bool)arguments[entry->blocks_at])
        return forward_blocking(entry, call, arguments, command.ref);
    if (!command.ref)
        return opencl_forward(entry, call, arguments);
    cl_event event = forward_for_event(entry, call, arguments, &result);
    if (event && command.starts_batch && batch_open(launch, call, command.ref, event, watch_batch))
        return result;
    if (event && returns_event)
        event_bind(command.ref, (uintptr_t)event);
    watch_command(command.ref, command.fifo, event);
    if (event && !returns_event)
        (void)below->clReleaseEvent(event);
    return result;
}

Word opencl_enqueue(const Entry *entry, Call *call, Word *arguments)
{
    return enqueue(entry, call, arguments, nullptr);
}

/* Fails for a launch that waits for events or gives one, which needs a record of its own. */
static bool describe_launch(const Entry *entry, const Word *arguments, Launch *launch)
{
    *launch = (Launch){arguments[0], arguments[1], mix_sizes(0, entry, arguments)};
    return !(cl_uint)arguments[entry->waits_at] && !arguments[entry->waits_at + 2];
}

Word opencl_launch(const Entry *entry, Call *call, Word *arguments)
{
    Launch launch;
    return enqueue(entry, call, arguments,
                   describe_launch(entry, arguments, &launch) ? &launch : nullptr);
}

/* Inlined, GCC takes this for a rare path and compiles it for size, which doubles its cost. */
__attribute__((hot, flatten, noinline)) bool opencl_launch_again(const Entry *entry, Call *call,
                                                                 Word *arguments, Word *result)
{
    Launch launch;
    LaunchBatch *batch = describe_launch(entry, arguments, &launch)
                             ? batch_join(&launch, call, &entry->name)
                             : nullptr;
    if (!batch)
        return false;
    cl_event event = forward_for_event(entry, call, arguments, result);
    if (event)
        (void)below->clReleaseEvent(batch_add_launch(batch, event));
    batch_unlock(batch);
    return true;
}

Word opencl_finish(const Entry *entry, Call *call, Word *arguments)
{
    const QueueSet queue = {.handle = arguments[0]};
    bool needs_update = queues_begin_wait(call, queue);
    Word result = opencl_forward(entry, call, arguments);
    if (needs_update && (cl_int)result == CL_SUCCESS)
        queues_note_idle(queue);
    return result;
}

Word opencl_wait_for_events(const Entry *entry, Call *call, Word *arguments)
{
    AgentWait waits[AGENT_WAITS] = {};
    {
        WITH_WRITER(writer);
        list_events(writer, (cl_uint)arguments[0], (const cl_event *)arguments[1], waits);
    }
    call_block(call, waits, 0);
    return opencl_forward(entry, call, arguments);
}

/* OpenCL 1.1's barrier has no event by which to see it end, so it gets no record. */
Word opencl_old_barrier(const Entry *entry, Call *call, Word *arguments)
{
    queue_add_unrecorded_barrier(arguments[0]);
    return opencl_forward(entry, call, arguments);
}

Word opencl_old_marker(const Entry *entry, Call *call, Word *arguments)
{
    Word result = opencl_forward(entry, call, arguments);
    if ((cl_int)result != CL_SUCCESS || !arguments[1])
        return result;
    cl_event event = *(cl_event *)arguments[1];
    Command marker = add_command(entry, call, arguments, &(Kernel){}, nullptr);
    event_bind(marker.ref, (uintptr_t)event);
    watch_command(marker.ref, marker.fifo, event);
    return result;
}
