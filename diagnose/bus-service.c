#include "diagnose/bus-service.h"

#include "lib/base/each.h"

bool thread_is_bus_caller(const Thread *thread)
{
    return thread->tid == thread->process->bus_call.tid && thread_is_asleep(&thread->last) &&
           stack_is_in_bus_call(&thread->stack);
}

const Thread *bus_service_find_handler(const Process *service)
{
    FOR_EACH(Thread, thread, service->threads)
        if (stack_is_in_bus_handler(&thread->stack))
            return thread;
    return nullptr;
}

static int count_signs(const BusClient *client, const Process *process)
{
    bool is_in_handler = process && bus_service_find_handler(process);
    /* Another caller also last ran when it blocked. */
    bool is_only_calling =
        process && !is_in_handler && thread_is_bus_caller(process_main_thread(process));
    return client->has_unread_call + (client->ran_at_call && !is_only_calling) + is_in_handler;
}

const Process *bus_service_find(const Snapshot *snapshot, const Thread *caller)
{
    const Process *service = nullptr;
    int best_count = 0;
    FOR_EACH_VALUE(BusClient, client, caller->process->bus_call.clients) {
        const Process *process = snapshot_find(snapshot, client->pid);
        int count = process == caller->process ? 0 : count_signs(client, process);
        if (count >= best_count)
            service = count > best_count ? process : nullptr;
        best_count = MAX(best_count, count);
    }
    return service;
}
