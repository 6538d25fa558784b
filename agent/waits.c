#include "agent/waits.h"

#include <string.h>

/* On an in-order queue, to wait for a command is to wait for all before it. */
static bool merge_by_queue(StateWriter *writer, AgentWait *waits, const AgentRecord *on)
{
    const AgentRecord *queue = on->kind == RECORD_COMMAND ? writer_get(writer, on->queue) : nullptr;
    for (size_t i = 0; queue && !(queue->flags & FLAG_OUT_OF_ORDER) && i < AGENT_WAITS; i++) {
        const AgentRecord *listed = writer_get(writer, waits[i].on);
        if (listed && listed->queue == on->queue) {
            waits[i].on = listed->self > on->self ? listed->self : on->self;
            return true;
        }
    }
    return false;
}

static bool move_to_record(StateWriter *writer, AgentWait *waits)
{
    AgentRecord *more = writer_add(writer, RECORD_MORE_WAITS);
    if (!more)
        return false;
    memcpy(more->waits, waits, sizeof(more->waits));
    memset(waits, 0, sizeof(more->waits));
    waits[0] = (AgentWait){more->self, AGENT_MORE_WAITS};
    return true;
}

bool waits_add(StateWriter *writer, AgentWait *waits, const AgentRecord *on, uint64_t value)
{
    bool is_full = waits[AGENT_WAITS - 1].on;
    if (on && is_full && merge_by_queue(writer, waits, on))
        return true;
    if (!on || (is_full && !move_to_record(writer, waits)))
        return false;
    while (waits->on)
        waits++;
    *waits = (AgentWait){on->self, value};
    return true;
}
