#include "agent/operations.h"

#include "agent/command-fifos.h"

static AgentRecord *add_operation(Call *call, StateWriter *writer, RecordKind kind,
                                  const OperationInfo *info)
{
    AgentRecord *operation = call_add_record(call, writer, kind);
    if (operation) {
        operation->value = info->history_key;
        if (info->name)
            copy_text(operation->name, sizeof(operation->name), info->name);
    }
    return operation;
}

/* An open launch batch reads `last` without the lock. */
static void append_to_queue(AgentRecord *queue, AgentRecord *operation)
{
    operation->queue = queue->self;
    __atomic_store_n(&queue->last, operation->self, __ATOMIC_RELAXED);
    queue->value++;
}

static bool may_join_fifo(const Call *call, const AgentRecord *queue, const AgentRecord *command)
{
    return queue->value > 0 && call->thread && !call->thread->callback &&
           command->self < UINTPTR_MAX / AGENT_FIFOS;
}

static void set_order(AgentRecord *queue, AgentRecord *command, uint32_t order_flags)
{
    command->flags = (queue->flags & FLAG_AFTER_GAP) | order_flags;
    command->old_barriers = queue->old_barriers;
    queue->flags = (queue->flags & ~(uint32_t)FLAG_AFTER_GAP) | (order_flags ? FLAG_BARRIER : 0);
}

Command command_add(Call *call, StateWriter *writer, uint64_t queue_handle, const CommandInfo *info)
{
    AgentRecord *queue = writer_find(writer, queue_handle);
    fifo_make_room(writer, queue);
    AgentRecord *command = add_operation(call, writer, RECORD_COMMAND, &info->operation);
    if (!command && queue) {
        queue->flags |= FLAG_AFTER_GAP;
        __atomic_store_n(&queue->last, 0, __ATOMIC_RELAXED);
    }
    if (!command)
        return (Command){};
    bool starts_batch = false;
    if (queue) {
        starts_batch = batch_is_worthwhile(writer, info->launch, queue, command);
        if (!starts_batch && may_join_fifo(call, queue, command))
            fifo_join(writer, queue, command, call->thread->tid);
        set_order(queue, command, info->order_flags);
        append_to_queue(queue, command);
    }
    return (Command){command->self, command->fifo, starts_batch, command->waits};
}

void command_complete(AgentRef command, unsigned fifo)
{
    if (fifo && fifo_pass(fifo, command))
        return;
    WITH_WRITER(writer);
    writer_end_work(writer, writer_get(writer, command));
}

void command_discard(AgentRef command)
{
    WITH_WRITER(writer);
    AgentRecord *record = writer_get(writer, command);
    if (record)
        record->value = 0;
    writer_end_work(writer, record);
}

static bool waits_for_cancelled(StateWriter *writer, const AgentRecord *list)
{
    for (; list; list = writer_more_waits(writer, list->waits))
        for (size_t i = 0; i < AGENT_WAITS; i++) {
            const AgentRecord *on = writer_get(writer, list->waits[i].on);
            if (on && on->flags & FLAG_CANCELLED)
                return true;
        }
    return false;
}

/* Returns whether it was newly cancelled. */
static bool cancel_if_dependent(StateWriter *writer, AgentRecord *command)
{
    AgentRecord *queue =
        command->kind == RECORD_COMMAND ? writer_get(writer, command->queue) : nullptr;
    if (!queue || command->flags & (FLAG_CANCELLED | FLAG_UNWATCHED))
        return false;
    bool follows_cancelled = queue->first_cancelled && queue->first_cancelled < command->self;
    if (!follows_cancelled && !waits_for_cancelled(writer, command))
        return false;
    /* A driver is free to run it after all. */
    writer_get_state()->unrecorded += follows_cancelled;
    if (!follows_cancelled && (!(queue->flags & FLAG_OUT_OF_ORDER) || queue->flags & FLAG_BARRIER))
        queue->first_cancelled = command->self;
    command->flags |= FLAG_CANCELLED;
    return true;
}

void commands_cancel_dependents(StateWriter *writer, AgentRecord *failed)
{
    AgentRecord *records = writer_get_state()->records;
    size_t count = writer_get_state()->used_records;
    failed->flags |= FLAG_CANCELLED;
    /* Records are allocated in runs, up or down, so going both ways needs few passes. */
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        for (size_t i = 0; i < 2 * count; i++)
            has_spread |= cancel_if_dependent(writer, &records[i < count ? i : 2 * count - 1 - i]);
    }
    for (AgentRecord *record = records; record < records + count; record++) {
        AgentRecord *queue = record->kind == RECORD_COMMAND && record->flags & FLAG_CANCELLED
                                 ? writer_get(writer, record->queue)
                                 : nullptr;
        if (queue) {
            queue->first_cancelled = record->value = 0;
            writer_end_work(writer, record);
        }
    }
}

static void note_untraced_signal(StateWriter *writer, AgentWait signal)
{
    AgentRecord *timeline = writer_get(writer, signal.on);
    if (timeline && timeline->untraced < signal.value)
        timeline->untraced = signal.value;
}

static bool waits_for_unsubmitted_value(StateWriter *writer, const AgentRecord *submission)
{
    for (const AgentWait *wait = submission->waits; wait < submission->waits + AGENT_WAITS;
         wait++) {
        const AgentRecord *timeline = writer_get(writer, wait->on);
        if (timeline && wait->value > timeline->promised)
            return true;
    }
    return false;
}

/* The oldest stays if it cannot have run, since it explains those behind it. */
static void evict_submission(StateWriter *writer, AgentRecord *queue)
{
    AgentRecord *oldest = writer_get(writer, queue->link);
    AgentRef *link =
        oldest && waits_for_unsubmitted_value(writer, oldest) ? &oldest->link : &queue->link;
    AgentRecord *evicted = writer_get(writer, *link);
    if (!evicted)
        return;
    AgentRecord *next = writer_get(writer, *link = evicted->link);
    if (next)
        next->flags |= FLAG_AFTER_GAP;
    queue->value--;
    note_untraced_signal(writer, evicted->signal);
    writer_remove(writer, evicted);
}

AgentRecord *submission_add(Call *call, StateWriter *writer, AgentRecord *queue,
                            const OperationInfo *info)
{
    if (!queue)
        return nullptr;
    if (queue->value >= MAX_SUBMISSIONS_PER_QUEUE)
        evict_submission(writer, queue);
    AgentRecord *submission = add_operation(call, writer, RECORD_SUBMISSION, info);
    if (submission) {
        AgentRecord *previous = writer_get(writer, queue->last);
        *(previous ? &previous->link : &queue->link) = submission->self;
        append_to_queue(queue, submission);
    }
    return submission;
}

void submission_set_signal(StateWriter *writer, AgentRecord *submission, AgentWait signal)
{
    note_untraced_signal(writer, submission ? submission->signal : signal);
    if (submission)
        submission->signal = signal;
}

void submission_complete(StateWriter *writer, AgentRef submission)
{
    const AgentRecord *last = writer_get(writer, submission);
    AgentRecord *queue = last ? writer_get(writer, last->queue) : nullptr;
    for (AgentRecord *oldest;
         queue && queue->link <= submission && (oldest = writer_get(writer, queue->link));) {
        AgentRecord *timeline = writer_get(writer, oldest->signal.on);
        if (timeline && timeline->value < oldest->signal.value)
            timeline->value = oldest->signal.value;
        queue->link = oldest->link;
        writer_end_work(writer, oldest);
    }
}
