#include "symbolize/runtimes/runtime.h"

#include "lib/base/each.h"

static const RuntimeReader *const readers[] = {&python_reader};

const RuntimeReader *runtime_read_threads(Snapshot *snapshot, const Target *target,
                                          ModuleCache *cache)
{
    for (size_t i = 0; target->process->maps && i < G_N_ELEMENTS(readers); i++) {
        const char *module = readers[i]->read_threads(snapshot, target, cache);
        if (module) {
            target->process->runtime = (LanguageRuntime){readers[i]->language, module};
            return readers[i];
        }
    }
    return nullptr;
}

void runtime_classify_frames(const RuntimeReader *reader, const Process *process)
{
    if (!reader)
        return;
    FOR_EACH(Thread, thread, process->threads)
        FOR_EACH_VALUE(Frame, frame, thread->stack.frames)
            if (frame->location->module == process->runtime.module)
                reader->classify_location(frame->location);
}
