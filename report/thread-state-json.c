#include "report/thread-state-json.h"

#include <math.h>

json_t *thread_json(const ThreadState *thread)
{
    const SystemCall *call = &thread->call;
    json_t *in_call =
        call->number < 0 || thread->state == 'R'
            ? json_null()
            : json_pack("{ss? si}", "name", syscall_name(thread->registers.abi, call->number),
                        "number", (int)call->number);
    return json_pack("{si so ss# so so}", "tid", thread->tid, "name", json_text(thread->name),
                     "state", &thread->state, 1, "cpu_seconds",
                     json_measure((double)thread->cpu_ns / 1e9), "syscall", in_call);
}

json_t *thread_ioctl_json(const ThreadState *thread, double now)
{
    const struct ioctl_activity *ioctl = &thread->activity.ioctl;
    if (thread->call.kind != CALL_IOCTL || !thread_is_asleep(thread))
        return nullptr;
    uint32_t request = (uint32_t)thread->call.arguments[1];
    bool was_seen = ioctl->in_flight && ioctl->request == request;
    return json_pack("{so si so}", "request", json_hex(request), "fd",
                     (int)thread->call.arguments[0], "seconds",
                     json_measure(was_seen ? now - (double)ioctl->since_ns / 1e9 : NAN));
}
