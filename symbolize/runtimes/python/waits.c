#include "symbolize/runtimes/python/waits.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "symbolize/runtimes/python/code.h"

enum {
    /* Up to 3.13, a lock object holds the address of its semaphore, and an RLock then its owner. */
    LOCK_SEMAPHORE = 16,
    RLOCK_OWNER = 24,
    WEAK_REFERENCE_OBJECT = 16,
    THREAD_STATE_WORDS = 40,
    GIL_BYTES = 208,
    /* The frames between a lock's method and the system call take less than this. */
    SEARCHED_STACK_WORDS = 128,
};

static const struct {
    const char *file_suffix;
    const char *const *functions;
    WaitPurpose purpose;
} standard_waits[] = {
    {"/queue.py", NAMES("get"), PURPOSE_ITEM},
    {"/queue.py", NAMES("put"), PURPOSE_SPACE},
    {"/queue.py", NAMES("join"), PURPOSE_DRAIN},
    {"/multiprocessing/queues.py", NAMES("get"), PURPOSE_ITEM},
    {"/multiprocessing/queues.py", NAMES("put"), PURPOSE_SPACE},
    {"/multiprocessing/queues.py", NAMES("join"), PURPOSE_DRAIN},
    {"/multiprocessing/pool.py", NAMES("get", "wait", "next"), PURPOSE_RESULT},
    {"/multiprocessing/process.py", NAMES("join"), PURPOSE_JOIN},
    {"/futures/_base.py", NAMES("result", "exception", "wait", "as_completed"), PURPOSE_RESULT},
    {"/threading.py", NAMES("join", "_shutdown"), PURPOSE_JOIN},
    /* A response that is sent in chunks or read by lines may be an endless stream of events. */
    {"/http/client.py",
     NAMES("_read_status", "readline", "read1", "peek", "_get_chunk_left", "_read_next_chunk_size"),
     PURPOSE_ITEM},
    {"/http/client.py", NAMES("read", "readinto", "_safe_read", "_safe_readinto"),
     PURPOSE_REMAINDER},
    /* Only Barrier has methods of these names. */
    {"/threading.py", NAMES("_wait", "_enter"), PURPOSE_BARRIER},
};

static bool is_frame_of(const RuntimeFrame *frame, const char *file_suffix,
                        const char *const *functions)
{
    return frame->is_standard_library && g_str_has_suffix(frame->source.file, file_suffix) &&
           g_strv_contains(functions, frame->source.function);
}

static WaitPurpose find_standard_purpose(const GArray *frames)
{
    FOR_EACH_VALUE(RuntimeFrame, frame, frames) {
        if (!frame->is_standard_library)
            break;
        for (size_t i = 0; i < G_N_ELEMENTS(standard_waits); i++)
            if (is_frame_of(frame, standard_waits[i].file_suffix, standard_waits[i].functions))
                return standard_waits[i].purpose;
    }
    return PURPOSE_UNKNOWN;
}

static bool is_awaited_lock(const Memory *memory, const Thread *thread, uint64_t object)
{
    uint64_t futex = thread->wait.futex.address;
    if (object % sizeof(uint64_t) != 0 || !maps_find(memory->maps, object))
        return false;
    /* Later versions park on a semaphore in the thread's own frame. */
    bool is_parked =
        futex - registers_sp(&thread->stack.registers) < SEARCHED_STACK_WORDS * sizeof(uint64_t);
    return (is_parked || memory_word(memory, object + LOCK_SEMAPHORE) == futex) &&
           (python_object_has_type(memory, object, "_thread.lock") ||
            python_object_has_type(memory, object, "_thread.RLock"));
}

/* The method needs its object again after the wait, so that is in a register or on the stack. */
static uint64_t find_awaited_lock(const Memory *memory, const Thread *thread)
{
    const Stack *stack = &thread->stack;
    size_t size = 0;
    const uint64_t *words = stack->memory ? g_bytes_get_data(stack->memory, &size) : nullptr;
    for (size_t i = 0; i < MIN(size / sizeof(*words), SEARCHED_STACK_WORDS); i++)
        if (is_awaited_lock(memory, thread, words[i]))
            return words[i];
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (registers_has(&stack->registers, i) &&
            is_awaited_lock(memory, thread, stack->registers.value[i]))
            return stack->registers.value[i];
    return 0;
}

/* Up to 3.12, a thread state has a weak reference to the lock that it releases when it ends. */
static const Thread *find_joined_thread(const Memory *memory, GHashTable *thread_states,
                                        uint64_t lock)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, thread_states);
    for (void *state, *thread; g_hash_table_iter_next(&iterator, &state, &thread);) {
        uint64_t words[THREAD_STATE_WORDS] = {};
        (void)memory_read_some(memory, GPOINTER_TO_SIZE(state), words, sizeof(words));
        for (size_t i = 0; i < THREAD_STATE_WORDS; i++)
            if (maps_find(memory->maps, words[i]) &&
                memory_word(memory, words[i] + WEAK_REFERENCE_OBJECT) == lock &&
                (python_object_has_type(memory, words[i], "weakref.ReferenceType") ||
                 python_object_has_type(memory, words[i], "weakref")))
                return thread;
    }
    return nullptr;
}

static pid_t read_rlock_owner(const Memory *memory, const Thread *thread, uint64_t lock)
{
    const Abi *abi = thread->stack.registers.abi;
    uint64_t descriptor = memory_word(memory, lock + RLOCK_OWNER);
    return python_object_has_type(memory, lock, "_thread.RLock") &&
                   memory_has_thread_descriptor(memory, abi, descriptor)
               ? (pid_t)memory_number(memory, descriptor + abi->thread_id_offset, sizeof(pid_t))
               : 0;
}

static void classify_wait(const Memory *memory, GHashTable *thread_states, Thread *thread,
                          unsigned *join_budget)
{
    const GArray *frames = thread->stack.runtime_frames;
    Wait *wait = &thread->wait;
    wait->runtime_purpose = wait->runtime_purpose ?: find_standard_purpose(frames);
    /* A Condition waits on a lock of its own, which its notifier releases. */
    if (wait->kind != WAIT_CONDITION || wait->futex.is_shared ||
        is_frame_of(&g_array_index(frames, RuntimeFrame, 0), "/threading.py", NAMES("wait")))
        return;
    uint64_t lock = find_awaited_lock(memory, thread);
    if (lock && wait->runtime_purpose != PURPOSE_JOIN) {
        wait->kind = WAIT_BARE_LOCK;
        wait->runtime_purpose = PURPOSE_LOCK;
        wait->owner = read_rlock_owner(memory, thread, lock);
    } else if (lock && *join_budget > 0) {
        --*join_budget;
        const Thread *joined = find_joined_thread(memory, thread_states, lock);
        wait->kind = joined ? WAIT_JOIN : WAIT_CONDITION;
        wait->owner = joined ? joined->inner_tid : 0;
    }
}

static int compare_first_wake_ups(const void *a, const void *b)
{
    double first = ((const Waker *)a)->first_age_seconds;
    double second = ((const Waker *)b)->first_age_seconds;
    return (first < second) - (first > second);
}

static void append_waker(Waker *earlier, const Waker *later)
{
    double gap = earlier->age_seconds - later->first_age_seconds;
    if (gap > (double)WAKER_PAUSE_NS / 1e9 ||
        later->resumed_age_seconds < later->first_age_seconds) {
        earlier->resumed_age_seconds = later->resumed_age_seconds;
        earlier->resumed_count = earlier->count + later->resumed_count;
    }
    earlier->longest_gap_seconds =
        MAX(gap, MAX(earlier->longest_gap_seconds, later->longest_gap_seconds));
    earlier->age_seconds = MIN(earlier->age_seconds, later->age_seconds);
    earlier->count += later->count;
    earlier->is_for_current_wait |= later->is_for_current_wait;
}

/* The history tells waits apart by the depth of the native stack, which changes for one and the
 * same wait when the interpreter specializes a call. */
static void merge_wakers(Thread *thread)
{
    GArray *wakers = thread->history.wakers;
    const Abi *abi = thread->last.registers.abi;
    /* Each future has a lock of its own. A single wake-up may have been a thread's start. */
    FOR_EACH_VALUE(Waker, waker, wakers)
        waker->is_for_current_wait |= thread->wait.runtime_purpose == PURPOSE_RESULT &&
                                      waker->is_at_current_depth && waker->count > 1;
    g_array_sort(wakers, compare_first_wake_ups);
    for (guint i = 0; i < wakers->len; i++) {
        Waker *earlier = &g_array_index(wakers, Waker, i);
        bool is_futex = syscall_kind(abi, earlier->call_number) == CALL_FUTEX;
        for (guint j = i + 1; j < wakers->len; j++) {
            const Waker *later = &g_array_index(wakers, Waker, j);
            if (later->tid == earlier->tid && later->call_number == earlier->call_number &&
                (!is_futex || later->object == earlier->object)) {
                append_waker(earlier, later);
                g_array_remove_index(wakers, j--);
            }
        }
        earlier->is_for_current_wait |=
            earlier->call_number == thread->last.call.number &&
            (thread->wait.kind == WAIT_SLEEP ||
             (thread->wait.kind == WAIT_POLL && thread->wait.runtime_purpose));
    }
}

/* A new wait may get the address of an old one. It is new if the old one's waker has since been
 * joined. */
static void forget_joined_wakers(const Thread *thread, uint64_t gil)
{
    FOR_EACH_VALUE(Waker, waker, thread->history.wakers)
        FOR_EACH_VALUE(Waker, later, thread->history.wakers)
            if (waker->has_exited && later->has_exited && later->count == 1 &&
                !later->is_for_current_wait && later->age_seconds < waker->age_seconds &&
                later->pid == thread->process->pid && later->object - gil >= GIL_BYTES)
                waker->is_for_current_wait = false;
}

void python_classify_waits(const Memory *memory, GHashTable *thread_states, uint64_t gil)
{
    /* Each search for a joined thread reads every thread state. */
    unsigned join_budget = 16;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, thread_states);
    for (void *value; g_hash_table_iter_next(&iterator, nullptr, &value);) {
        Thread *thread = value;
        FOR_EACH_VALUE(RuntimeFrame, frame, thread->stack.runtime_frames)
            thread->is_in_runtime_dispatch |=
                is_frame_of(frame, "/asyncio/events.py", NAMES("_run"));
        if (thread->stack.runtime_frames && thread_is_asleep(&thread->last))
            classify_wait(memory, thread_states, thread, &join_budget);
        if (thread->stack.runtime_frames && thread->history.wakers)
            merge_wakers(thread);
        if (thread->stack.runtime_frames)
            forget_joined_wakers(thread, gil);
    }
}
