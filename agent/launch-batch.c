#include "agent/launch-batch.h"

enum {
    MAX_LAUNCHES = 32,
    MIN_EARLIER_RUNS = 20,
    QUICK_NS = 5000000,
};

typedef enum {
    BATCH_NONE,
    BATCH_OPEN,
    BATCH_LOCKED,
} BatchState;

/* The command has no callback yet, so its record and its queue's stay without the writer's lock. */
struct LaunchBatch {
    Repeat repeat;
    AgentRecord *command;
    const AgentRecord *queue;
    Launch launch;
    void *newest_event;
    BatchCloseHandler *on_close;
};

/* One for the process, so that a call on any thread can close it. */
static LaunchBatch the_batch;
static BatchState state;

/* The launch that is being repeated. Only `has_changed` is touched without the writer's lock. */
static struct {
    bool has_changed;
    Launch launch;
    AgentRef first;
} streak;

static void set_state(BatchState next)
{
    __atomic_store_n(&state, next, __ATOMIC_RELEASE);
}

static LaunchBatch *try_lock_batch(BatchState expected)
{
    return __atomic_load_n(&state, __ATOMIC_RELAXED) == expected &&
                   __atomic_compare_exchange_n(&state, &expected, BATCH_LOCKED, false,
                                               __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)
               ? &the_batch
               : nullptr;
}

static LaunchBatch *lock_open_batch(void)
{
    LaunchBatch *batch = try_lock_batch(BATCH_OPEN);
    if (!batch || batch->repeat.generation == writer_generation())
        return batch;
    /* It is the parent's. */
    set_state(BATCH_NONE);
    return nullptr;
}

static void close_locked_batch(LaunchBatch *batch)
{
    AgentRef command = batch->command->self;
    void *event = batch->newest_event;
    BatchCloseHandler *on_close = batch->on_close;
    batch->command->flags &= ~(uint32_t)FLAG_UNWATCHED;
    set_state(BATCH_NONE);
    on_close(command, event);
}

void batch_close(void)
{
    LaunchBatch *batch = lock_open_batch();
    if (batch)
        close_locked_batch(batch);
}

void batch_note_change(void)
{
    __atomic_store_n(&streak.has_changed, true, __ATOMIC_RELAXED);
}

static bool is_same_work(const Launch *a, const Launch *b)
{
    return a->queue == b->queue && a->kernel == b->kernel && a->sizes == b->sizes;
}

LaunchBatch *batch_join(const Launch *launch, Call *call, const AgentName *name)
{
    LaunchBatch *batch = lock_open_batch();
    if (!batch)
        return nullptr;
    if (is_same_work(&batch->launch, launch) &&
        __atomic_load_n(&batch->queue->last, __ATOMIC_RELAXED) == batch->command->self &&
        call_enter_again(call, name, &batch->repeat))
        return batch;
    close_locked_batch(batch);
    return nullptr;
}

void *batch_add_launch(LaunchBatch *batch, void *event)
{
    void *previous = batch->newest_event;
    batch->newest_event = event;
    batch->command->launches++;
    return previous;
}

void batch_unlock(LaunchBatch *batch)
{
    if (batch->command->launches == MAX_LAUNCHES)
        close_locked_batch(batch);
    else
        set_state(BATCH_OPEN);
}

bool batch_is_worthwhile(StateWriter *writer, const Launch *launch, const AgentRecord *queue,
                         const AgentRecord *command)
{
    if (__atomic_load_n(&streak.has_changed, __ATOMIC_RELAXED) || !launch ||
        !is_same_work(&streak.launch, launch)) {
        __atomic_store_n(&streak.has_changed, false, __ATOMIC_RELAXED);
        streak.launch = launch ? *launch : (Launch){};
        streak.first = command->self;
    }
    const AgentHistory *history = writer_history(writer, command->value);
    return launch && queue->value > 0 && !(queue->flags & FLAG_OUT_OF_ORDER) &&
           history->key == command->value && history->runs >= MIN_EARLIER_RUNS &&
           history->latest >= streak.first && history->latest_ns < QUICK_NS;
}

bool batch_open(const Launch *launch, const Call *call, AgentRef ref, void *event,
                BatchCloseHandler *on_close)
{
    Repeat repeat;
    if (!call_prepare_repeat(call, &repeat))
        return false;
    WITH_WRITER(writer);
    AgentRecord *command = writer_get(writer, ref);
    const AgentRecord *queue = command ? writer_get(writer, command->queue) : nullptr;
    LaunchBatch *batch = queue ? try_lock_batch(BATCH_NONE) : nullptr;
    if (!batch)
        return false;
    *batch = (LaunchBatch){repeat, command, queue, *launch, event, on_close};
    command->flags |= FLAG_UNWATCHED;
    set_state(BATCH_OPEN);
    return true;
}
