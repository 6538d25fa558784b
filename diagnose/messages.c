#include "diagnose/messages.h"

#include "lib/base/each.h"
#include "lib/model/activity.h"
#include "lib/model/stacks.h"

/* NCCL's callers wait for its kernels, and are judged as any wait for a GPU is. */
static bool is_in_library(const CodeLocation *location)
{
    return !location->in_gpu_runtime && library_has_role(location->module, LIBRARY_MESSAGING);
}

static const Frame *entry_frame(const Thread *thread)
{
    const Frame *entry = nullptr;
    FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
        if (is_in_library(frame->location))
            entry = frame;
    return entry;
}

static bool spends_its_time_there(const Thread *thread)
{
    int lead = 0;
    bool is_seen_there = entry_frame(thread) != nullptr;
    FOR_EACH_VALUE(HotSpot, spot, thread->hot_spots) {
        bool is_there = is_in_library(spot->location);
        is_seen_there = is_seen_there || is_there;
        lead += (int)spot->samples * (is_there || location_is_system(spot->location) ? 1 : -1);
    }
    return is_seen_there && lead > 0;
}

/* Other threads may change private memory, so that counts only in the caller's own frames. */
static bool changes_show_traffic(const Thread *thread)
{
    const Frame *entry = entry_frame(thread);
    bool blocks = entry && !function_has_role(entry->location->function, FUNCTION_MESSAGING_POLL);
    FOR_EACH_VALUE(Change, change, thread->process->memory.changes)
        if (change->is_shared ||
            (blocks && change->stack_of == thread && change->address >= entry->sp))
            return true;
    return false;
}

Messages messages_of(const Thread *thread)
{
    if (!thread->hot_spots || !spends_its_time_there(thread))
        return MESSAGES_NONE;
    return activity_has_effects(thread) || changes_show_traffic(thread) ? MESSAGES_MOVING
                                                                        : MESSAGES_AWAITED;
}
