#include "capture/handlers.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/model/libraries.h"
#include "lib/procfs/proc.h"

#define SIGNAL_BIT(number) (1ULL << ((number) - 1))

static bool is_unasked_for(const Process *process, int number, uint64_t handler)
{
    const Mapping *code = maps_find(process->maps, handler);
    const char *file = text_basename(code ? code->path : "");
    /* GPU drivers bring LLVM along, which handles nearly every signal in order to clean up. */
    if (gpu_runtime_find(file) || g_str_has_prefix(file, "libLLVM"))
        return true;
    /* Python turns this one into an exception in every program. */
    return number == SIGINT && strstr(*file ? file : process->exe ?: "", "python");
}

/* Each POSIX timer has a line "signal: NUMBER/VALUE". */
static uint64_t parse_timer_signals(const char *timers)
{
    uint64_t signals = 0;
    for (const char *value = timers; (value = proc_field(value, "signal"));) {
        long number = strtol(value, nullptr, 10);
        signals |= number >= 1 && number <= SIGNAL_COUNT ? SIGNAL_BIT(number) : 0;
    }
    return signals;
}

void handlers_read(Snapshot *snapshot, Process *process, const Probes *probes)
{
    uint64_t from_outside = SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGTERM) |
                            SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2) | SIGNAL_BIT(SIGALRM) |
                            SIGNAL_BIT(SIGIO) | SIGNAL_BIT(SIGCONT) | ~(SIGNAL_BIT(SIGRTMIN) - 1);
    uint64_t caught = proc_field_number(process->status, "SigCgt", 16);
    g_autoptr(GArray) children =
        caught & SIGNAL_BIT(SIGCHLD) ? proc_children(process->pid) : nullptr;
    FOR_EACH_VALUE(pid_t, child, children)
        from_outside |= proc_live_thread(*child) ? SIGNAL_BIT(SIGCHLD) : 0;
    uint64_t from_timers = SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGVTALRM) | SIGNAL_BIT(SIGPROF);
    /* A program that handles all three does so to clean up, as for every fatal signal. */
    if ((caught & from_timers) == from_timers)
        caught &= ~from_timers;
    process->awaited_signals = caught & from_outside;

    /* The interval timers' state is not in /proc, so a handler has to stand for one. */
    g_autofree char *timers = read_file("/proc/%d/timers", process->pid);
    process->timer_signals = (caught & from_timers) | parse_timer_signals(timers);

    struct handlers_record handlers = {};
    g_autoptr(GError) error = nullptr;
    if ((process->awaited_signals || process->timer_signals) &&
        !probes_read_handlers(probes, process->tid, &handlers, &error))
        snapshot_add_gap(snapshot, "signal handlers", "%s", error->message);
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        if (((process->awaited_signals | process->timer_signals) & SIGNAL_BIT(number)) &&
            is_unasked_for(process, number, handlers.address[number - 1])) {
            process->awaited_signals &= ~SIGNAL_BIT(number);
            process->timer_signals &= ~SIGNAL_BIT(number);
        }

    process->has_timer = (process->awaited_signals & SIGNAL_BIT(SIGALRM)) ||
                         (process->awaited_signals && timers && strstr(timers, "notify: signal"));
}
