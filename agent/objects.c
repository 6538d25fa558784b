#include "agent/objects.h"

#include "agent/command-fifos.h"

AgentRecord *object_add(Call *call, StateWriter *writer, RecordKind kind, uint64_t handle,
                        uint32_t flags)
{
    AgentRecord *record = handle ? call_add_record(call, writer, kind) : nullptr;
    writer_bind(writer, record, handle);
    if (record)
        record->flags = flags;
    return record;
}

void object_create(Call *call, RecordKind kind, uint64_t handle)
{
    call_site(call);
    WITH_WRITER(writer);
    object_add(call, writer, kind, handle, 0);
}

void object_destroy(uint64_t handle)
{
    WITH_WRITER(writer);
    writer_remove(writer, writer_find(writer, handle));
}

void object_add_references(uint64_t handle, int delta)
{
    WITH_WRITER(writer);
    AgentRecord *record = writer_find(writer, handle);
    if (!record || agent_record_is_work(record))
        return;
    if (record->fifo)
        fifos_sweep(writer);
    record->references += (uint32_t)delta;
    if (record->references > 0)
        return;
    /* The diagnosis of the operations that depend on it still names it. */
    if (record->flags & FLAG_AWAITED || (record->kind == RECORD_QUEUE && record->value > 0)) {
        record->flags |= FLAG_RELEASED;
        writer_unbind(writer, handle);
    } else {
        writer_remove(writer, record);
    }
}

void object_set_name(uint64_t handle, const char *name)
{
    WITH_WRITER(writer);
    AgentRecord *record = writer_find(writer, handle);
    if (record)
        copy_text(record->name, sizeof(record->name), name);
}
