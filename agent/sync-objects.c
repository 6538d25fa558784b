#include "agent/sync-objects.h"

#include "agent/objects.h"
#include "agent/operations.h"
#include "agent/waits.h"

static void add_flags(uint64_t handle, uint32_t flags)
{
    WITH_WRITER(writer);
    AgentRecord *record = writer_find(writer, handle);
    if (record)
        record->flags |= flags;
}

void event_bind(AgentRef command, uint64_t handle)
{
    WITH_WRITER(writer);
    writer_bind(writer, writer_get(writer, command), handle);
}

void event_add_wait(StateWriter *writer, AgentWait *waits, uint64_t handle)
{
    AgentRecord *event = writer_find(writer, handle);
    if (!event || agent_work_has_ended(writer_get_state(), event))
        return;
    if (event->kind == RECORD_USER_EVENT)
        event->flags |= FLAG_AWAITED;
    (void)waits_add(writer, waits, event, 0);
}

void event_note_callback(uint64_t handle)
{
    add_flags(handle, FLAG_CALLS_BACK);
}

void event_signal(uint64_t handle, bool has_failed)
{
    WITH_WRITER(writer);
    AgentRecord *event = writer_find(writer, handle);
    if (!event || event->kind != RECORD_USER_EVENT)
        return;
    /* PoCL makes no callback for the commands that it cancels. */
    if (has_failed && event->flags & FLAG_AWAITED)
        commands_cancel_dependents(writer, event);
    writer_remove(writer, event);
}

static void create_sync_object(Call *call, RecordKind kind, uint64_t handle, uint32_t flags,
                               uint64_t value)
{
    call_site(call);
    WITH_WRITER(writer);
    /* One that was destroyed with its device. */
    writer_remove(writer, writer_find(writer, handle));
    AgentRecord *record = object_add(call, writer, kind, handle, flags);
    if (record)
        record->value = record->promised = value;
}

void fence_create(Call *call, uint64_t handle, uint32_t flags)
{
    create_sync_object(call, RECORD_FENCE, handle, flags, 0);
}

void timeline_create(Call *call, uint64_t handle, uint32_t flags, uint64_t initial_value)
{
    create_sync_object(call, RECORD_TIMELINE, handle, flags, initial_value);
}

void sync_object_mark_external(uint64_t handle)
{
    add_flags(handle, FLAG_EXTERNAL);
}

static void set_fence_state(AgentRecord *fence, uint32_t state)
{
    fence->flags = (fence->flags & FLAG_EXTERNAL) | state;
}

void fence_attach(StateWriter *writer, uint64_t handle, const AgentRecord *submission)
{
    AgentRecord *fence = writer_find(writer, handle);
    if (!fence)
        return;
    set_fence_state(fence, FLAG_SUBMITTED);
    fence->link = submission ? submission->self : 0;
}

static AgentRecord *complete_fence(StateWriter *writer, uint64_t handle, uint32_t state)
{
    AgentRecord *fence = writer_find(writer, handle);
    if (fence) {
        submission_complete(writer, fence->link);
        set_fence_state(fence, state);
    }
    return fence;
}

void fence_note_signalled(StateWriter *writer, uint64_t handle)
{
    complete_fence(writer, handle, FLAG_SIGNALLED);
}

void fence_reset(StateWriter *writer, uint64_t handle)
{
    /* A fence may be reset only once its submission has completed. */
    AgentRecord *fence = complete_fence(writer, handle, 0);
    if (fence)
        fence->value++;
}

void timeline_add_wait(StateWriter *writer, uint64_t handle, AgentRecord *submission,
                       uint64_t value)
{
    const AgentRecord *timeline = writer_find(writer, handle);
    if (submission && timeline && value > timeline->value)
        (void)waits_add(writer, submission->waits, timeline, value);
}

void timeline_add_signal(StateWriter *writer, uint64_t handle, AgentRecord *submission,
                         uint64_t value)
{
    AgentRecord *timeline = writer_find(writer, handle);
    if (!timeline)
        return;
    submission_set_signal(writer, submission, (AgentWait){timeline->self, value});
    if (value > timeline->promised) {
        timeline->promised = value;
        timeline->link = submission ? submission->self : 0;
    }
}

void timeline_note_value(uint64_t handle, uint64_t value)
{
    WITH_WRITER(writer);
    AgentRecord *timeline = writer_find(writer, handle);
    if (!timeline || value <= timeline->value)
        return;
    timeline->value = value;
    timeline->promised = value > timeline->promised ? value : timeline->promised;
    const AgentRecord *latest = writer_get(writer, timeline->link);
    const AgentRecord *queue = latest ? writer_get(writer, latest->queue) : nullptr;
    AgentRef completed = 0;
    for (const AgentRecord *submission = queue ? writer_get(writer, queue->link) : nullptr;
         submission; submission = writer_get(writer, submission->link))
        if (submission->signal.on == timeline->self && submission->signal.value <= value)
            completed = submission->self;
    submission_complete(writer, completed);
}

void host_wait_add(StateWriter *writer, HostWait *wait, uint64_t handle, uint64_t value)
{
    wait->is_incomplete |= !waits_add(writer, wait->waits, writer_find(writer, handle), value);
}

void host_wait_begin(Call *call, StateWriter *writer, const HostWait *wait, uint32_t flags)
{
    /* Any object that is missing from the list could end such a wait. */
    bool is_unknown = flags & CALL_WAITS_FOR_ANY && wait->is_incomplete;
    if (is_unknown)
        writer_remove(writer, writer_more_waits(writer, wait->waits));
    call_block(call, is_unknown ? nullptr : wait->waits, flags);
}
