/* One reading of a thread, and what two readings show. */
#pragma once

#include <glib.h>

#include "lib/arch/syscalls.h"

typedef struct {
    pid_t tid;
    char name[16];
    char state;  /* As ps shows it. */
    bool on_cpu; /* Its registers and stack may be changing. */
    uint64_t cpu_ns;
    uint64_t queued_ns;  /* Spent waiting for a CPU. */
    uint64_t timeslices; /* Unchanged means that it has not been given a CPU again. */
    uint64_t off_cpu_ns; /* Since it last ran; known only to the probes. */
    uint64_t blocked_signals;
    Registers registers; /* As of its last entry into the kernel; `abi` is always set. */
    SystemCall call;
    bool has_activity;
    struct thread_activity activity;
} ThreadState;

bool thread_is_asleep(const ThreadState *thread);
bool thread_is_stopped(const ThreadState *thread);
bool thread_has_exited(const ThreadState *thread);
/* Equal for two readings of a sleeping thread if it is in the same call, at the same place, on
 * the same object. */
uint64_t thread_wait_key(const ThreadState *thread);
/* The share of `seconds` for which the thread ran or was ready to. */
double thread_busy_share(const ThreadState *before, const ThreadState *after, double seconds);

/* Whether it was given a CPU between two readings. */
bool thread_has_run(const ThreadState *before, const ThreadState *after);
/* Whether its call is one in which a server waits for its clients. */
bool thread_is_in_event_loop(const ThreadState *thread);

/* Counts between two readings. */
uint32_t thread_results(const ThreadState *before, const ThreadState *after, enum call_kind kind,
                        enum call_result result);
uint32_t thread_event_loop_turns(const ThreadState *before, const ThreadState *after);
uint32_t thread_calls(const ThreadState *before, const ThreadState *after, enum call_kind kind);
uint32_t thread_signals(const ThreadState *before, const ThreadState *after);
