#include "agent/queues.h"

#include "agent/command-fifos.h"
#include "agent/objects.h"
#include "agent/operations.h"
#include "agent/waits.h"

void queue_create(Call *call, uint64_t handle, bool is_out_of_order)
{
    call_site(call);
    WITH_WRITER(writer);
    /* Queues that were released while busy may still hold FIFOs. */
    if (writer)
        fifos_sweep(writer);
    object_add(call, writer, RECORD_QUEUE, handle, is_out_of_order ? FLAG_OUT_OF_ORDER : 0);
}

AgentRecord *queue_find_or_add(Call *call, StateWriter *writer, uint64_t handle, uint64_t device)
{
    AgentRecord *queue = writer_find(writer, handle);
    if (!queue && (queue = object_add(call, writer, RECORD_QUEUE, handle, 0)))
        queue->promised = device;
    return queue;
}

static AgentRecord *find_next_queue(StateWriter *writer, QueueSet set, AgentRecord *previous)
{
    if (!writer || set.handle || !set.device)
        return previous ? nullptr : writer_find(writer, set.handle);
    AgentState *agent_state = writer_get_state();
    for (AgentRecord *record = previous ? previous + 1 : agent_state->records;
         record < agent_state->records + agent_state->used_records; record++)
        if (record->kind == RECORD_QUEUE && record->promised == set.device)
            return record;
    return nullptr;
}

void queues_destroy(QueueSet set)
{
    WITH_WRITER(writer);
    for (AgentRecord *queue = nullptr; (queue = find_next_queue(writer, set, queue));) {
        submission_complete(writer, queue->last);
        writer_remove(writer, queue);
    }
}

void queue_add_unrecorded_barrier(uint64_t handle)
{
    WITH_WRITER(writer);
    AgentRecord *queue = writer_find(writer, handle);
    if (queue) {
        queue->old_barriers++;
        queue->flags |= FLAG_BARRIER;
    }
}

bool queues_begin_wait(Call *call, QueueSet set)
{
    AgentWait waits[AGENT_WAITS] = {};
    bool has_gap = false;
    {
        WITH_WRITER(writer);
        for (AgentRecord *queue = nullptr; (queue = find_next_queue(writer, set, queue));) {
            /* Commands may complete in any order, so the newest does not stand for the queue. */
            (void)waits_add(writer, waits, set.device ? writer_get(writer, queue->last) : queue, 0);
            has_gap |= (queue->flags & FLAG_AFTER_GAP) != 0;
        }
    }
    call_block(call, waits, 0);
    return has_gap || set.device;
}

void queues_note_idle(QueueSet set)
{
    WITH_WRITER(writer);
    for (AgentRecord *queue = nullptr; (queue = find_next_queue(writer, set, queue));) {
        queue->flags &= ~(uint32_t)FLAG_AFTER_GAP;
        submission_complete(writer, queue->last);
    }
}
