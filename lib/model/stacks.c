#include "lib/model/stacks.h"

#include "lib/base/each.h"
#include "lib/model/authored-code.h"

bool location_is_system(const CodeLocation *location)
{
    return library_has_role(location->module, LIBRARY_SYSTEM);
}

bool location_is_agent(const CodeLocation *location)
{
    return library_has_role(location->module, LIBRARY_AGENT);
}

bool location_is_plumbing(const CodeLocation *location)
{
    return location->in_gpu_runtime ||
           library_has_role(location->module,
                            LIBRARY_SYSTEM | LIBRARY_AGENT | LIBRARY_VULKAN_LAYER);
}

const Frame *stack_own_frame(const Stack *stack)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames)
        if (!location_is_system(frame->location))
            return frame;
    return nullptr;
}

bool stack_top_has_role(const Stack *stack, FunctionRole roles)
{
    /* A static program's C library is no module of its own, so depth decides. */
    enum {
        DEPTH = 4
    };
    for (guint i = 0; stack->frames && i < MIN(stack->frames->len, DEPTH); i++)
        if (function_has_role(g_array_index(stack->frames, Frame, i).location->function, roles))
            return true;
    return false;
}

const Frame *stack_find(const Stack *stack, FunctionRole roles)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames)
        if (function_has_role(frame->location->function, roles))
            return frame;
    return nullptr;
}

const Frame *stack_signal_frame(const Stack *stack)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames)
        if (frame->returns_from_signal)
            return frame;
    return nullptr;
}

static bool is_in_same_function(const Frame *a, const Frame *b)
{
    return a->location->module == b->location->module && a->location->function_offset &&
           a->location->function_offset == b->location->function_offset;
}

const Frame *stack_reentered_call(const Stack *stack)
{
    const Frame *signal = stack_signal_frame(stack);
    if (!signal)
        return nullptr;
    const Frame *top = &g_array_index(stack->frames, Frame, 0);
    bool is_allocating = stack_top_has_role(stack, FUNCTION_ALLOCATOR);
    const Frame *outermost = nullptr;
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        if (frame <= signal)
            continue;
        /* If it was itself waiting for the lock, another thread has it. */
        if (is_in_same_function(frame, top))
            return nullptr;
        if (frame->location->module != top->location->module)
            break;
        if (is_in_same_function(frame, top + 1) ||
            (is_allocating && function_has_role(frame->location->function, FUNCTION_ALLOCATOR)))
            outermost = frame;
    }
    return outermost;
}

/* Whose thread a pool's is shows in the task that it runs. */
bool thread_is_runtime_helper(const Thread *thread)
{
    const Frame *entry = nullptr;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        if (frame->location->module &&
            !library_has_role(frame->location->module, LIBRARY_SYSTEM | LIBRARY_THREAD_POOL))
            entry = frame;
    return thread->tid != thread->process->pid && entry && entry->location->in_gpu_runtime;
}

const Frame *thread_runtime_entry(const Thread *thread)
{
    const Frame *entry = nullptr;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames) {
        if (frame->location->in_gpu_runtime)
            entry = frame;
        else if (g_strcmp0(frame->location->module, thread->process->exe) == 0)
            break;
    }
    return entry;
}

const Frame *thread_find_tail_called(const Thread *thread)
{
    const Frame *called = nullptr;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames) {
        const CodeLocation *location = frame->location;
        if (thread->wait.kind == WAIT_POLL || location_is_authored(location))
            break;
        if (function_has_role(location->function, FUNCTION_EVENT_DISPATCH))
            return called;
        called = location->function && !location_is_system(location) ? frame : called;
    }
    return nullptr;
}

const Frame *thread_find_runtime_reentry(const Thread *thread)
{
    const Frame *top = stack_own_frame(&thread->stack);
    const Frame *callback = nullptr;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames) {
        if (!top || !top->location->in_gpu_runtime)
            break;
        if (callback && frame->location->module == top->location->module)
            return callback;
        if (g_strcmp0(frame->location->module, thread->process->exe) == 0)
            callback = frame;
    }
    return nullptr;
}

/* Whether a function with one of `roles` is among those between the program and the kernel. */
static bool is_in_library_call(const Stack *stack, FunctionRole roles)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        const CodeLocation *location = frame->location;
        /* The library's own frame may have no name, but its caller's call does. */
        if (function_has_role(location->function, roles) ||
            (location->callee && function_has_role(location->callee->function, roles)))
            return true;
        if (location_is_authored(location))
            break;
    }
    return false;
}

bool thread_waits_for_lock(const Thread *thread)
{
    const Wait *wait = &thread->wait;
    if (wait->kind != WAIT_BARE_LOCK && wait->kind != WAIT_CONDITION)
        return wait_is_for_lock(wait);
    /* A driver's lock and its fence look alike, but it calls back while holding only the first. */
    if (syscall_waits_for_contended_word(&thread->last.call) && thread_find_runtime_reentry(thread))
        return true;
    return wait->runtime_purpose == PURPOSE_LOCK ||
           is_in_library_call(&thread->stack, FUNCTION_OWNERLESS_LOCK);
}

/* The program's own functions may have "once" or "barrier" in their names. */
static bool is_in_system_function(const Stack *stack, FunctionRole roles)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        const CodeLocation *location = frame->location;
        if (!location_is_system(location))
            return location->callee && location_is_system(location->callee) &&
                   function_has_role(location->callee->function, roles);
        if (function_has_role(location->function, roles))
            return true;
    }
    return false;
}

bool thread_awaits_one_event(const Thread *thread)
{
    return thread->wait.kind == WAIT_POLL &&
           is_in_library_call(&thread->stack, FUNCTION_EVENT_SEARCH);
}

bool thread_is_in_thread_pool(const Thread *thread)
{
    const Frame *frame = stack_own_frame(&thread->stack);
    return frame && library_has_role(frame->location->module, LIBRARY_THREAD_POOL);
}

WaitPurpose thread_get_wait_purpose(const Thread *thread)
{
    const Wait *wait = &thread->wait;
    const Stack *stack = &thread->stack;
    if (thread_waits_for_lock(thread))
        return PURPOSE_LOCK;
    if (wait->kind == WAIT_JOIN || wait->kind == WAIT_CHILD)
        return PURPOSE_JOIN;
    if (wait->kind == WAIT_WRITE)
        return PURPOSE_SPACE;
    if (wait->kind != WAIT_CONDITION || wait->runtime_purpose)
        return wait->runtime_purpose;
    if (is_in_system_function(stack, FUNCTION_ONCE | FUNCTION_STATIC_GUARD))
        return PURPOSE_LOCK;
    /* The main thread is never one of a pool's idle workers. */
    if (is_in_system_function(stack, FUNCTION_BARRIER) ||
        (thread->tid == thread->process->pid && thread_is_in_thread_pool(thread)))
        return PURPOSE_BARRIER;
    return is_in_library_call(stack, FUNCTION_RESULT_WAIT)  ? PURPOSE_RESULT
           : is_in_library_call(stack, FUNCTION_JOIN)       ? PURPOSE_JOIN
           : is_in_library_call(stack, FUNCTION_QUEUE_WAIT) ? PURPOSE_ITEM
                                                            : PURPOSE_UNKNOWN;
}
