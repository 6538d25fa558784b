/* The rules. Each returns a new Verdict if it applies, else NULL; rules.c has their order. */
#pragma once

#include "lib/model/diagnosis.h"

typedef struct {
    Diagnosis *diagnosis;
    const Graph *graph;
    const Process *process;
    bool is_first_process; /* The one that was asked about, and not a peer of it. */
    const Node *main_node;
    const Node *main_blocker; /* The end of the main thread's chain of owners in this process. */
    const Node *working_node, *listening_node; /* Each may be NULL. */
} RuleInput;

typedef Verdict *RuleFunction(const RuleInput *input);

/* Applies the first rule that matches, once for each process. The diagnosis owns the result. NULL
 * for a process whose own verdict is waiting for this one. */
const Verdict *rules_judge(Diagnosis *diagnosis, const Process *process);
/* In order of priority; NULL past the last. */
const char *rules_get_name(size_t index);

Verdict *match_wait_cycle(const RuleInput *input);
Verdict *match_lock_owner_gone(const RuleInput *input);
Verdict *match_gpu_work_cannot_start(const RuleInput *input);
Verdict *match_grab_cycle(const RuleInput *input);
Verdict *match_server_grabbed(const RuleInput *input);
Verdict *match_server_blocked(const RuleInput *input);
Verdict *match_server_gpu_wait(const RuleInput *input);
Verdict *match_server_kernel_wait(const RuleInput *input);
Verdict *match_server_spin(const RuleInput *input);
Verdict *match_server_not_serving(const RuleInput *input);
Verdict *match_renderer_gpu_wait(const RuleInput *input);
Verdict *match_gpu_driver_wait(const RuleInput *input);
Verdict *match_blocked_by_grab(const RuleInput *input);
Verdict *match_blocked_on_peer(const RuleInput *input);
Verdict *match_blocked_on_bus_service(const RuleInput *input);
Verdict *match_gpu_work_overdue(const RuleInput *input);
Verdict *match_gpu_wait(const RuleInput *input);
Verdict *match_spin(const RuleInput *input);
Verdict *match_kernel_wait(const RuleInput *input);
Verdict *match_no_bus_reply(const RuleInput *input);
Verdict *match_awaits_bus_reply(const RuleInput *input);
Verdict *match_no_waker(const RuleInput *input);
Verdict *match_event_loop_blocked(const RuleInput *input);
Verdict *match_lock_holder_stuck(const RuleInput *input);
Verdict *match_cycle_stopped(const RuleInput *input);
Verdict *match_awaited_thread_stuck(const RuleInput *input);
Verdict *match_child_failed(const RuleInput *input);
Verdict *match_stream_stalled(const RuleInput *input);
Verdict *match_only_housekeeping(const RuleInput *input);
Verdict *match_worker_stuck(const RuleInput *input);
Verdict *match_driver_thread_stuck(const RuleInput *input);
Verdict *match_driver_fault(const RuleInput *input);
Verdict *match_stopped(const RuleInput *input);
Verdict *match_polls_path(const RuleInput *input);
Verdict *match_working(const RuleInput *input);
Verdict *match_awaits_ranks(const RuleInput *input);
Verdict *match_polls_input(const RuleInput *input);
Verdict *match_idle(const RuleInput *input);

/* Steps that several rules share. Those that give a Verdict may give NULL. */

Verdict *find_cycle(const Graph *graph, const Process *process);
Verdict *blame_peer(const RuleInput *input, const Node *node, const Process *peer);
Verdict *follow_wait_to_peer(const RuleInput *input, const Node *start);
bool sits_on_grab(const Graph *graph, const Process *holder, const Process *server);
Verdict *blame_grab(const Graph *graph, const Process *process, const Process *holder,
                    const Process *server);
bool runtime_is_computing(const Graph *graph, const Process *process);
Verdict *blame_gpu(const Graph *graph, const Node *node);
/* For a wait that no thread can end, though GPU work yet might. NULL while that keeps finishing. */
Verdict *blame_no_waker(const Graph *graph, const Node *node);
