#include "diagnose/rules/rules.h"

#include "diagnose/graph.h"
#include "lib/model/activity.h"

/* A process has exactly one of the first four. */
typedef enum {
    ROLE_PROGRAM = 1 << 0,
    ROLE_SERVING = 1 << 1, /* A display server that is returning to its event loop. */
    ROLE_NOT_SERVING = 1 << 2,
    ROLE_STOPPED = 1 << 3,
    ROLE_RUNNING = ROLE_PROGRAM | ROLE_SERVING | ROLE_NOT_SERVING,
    ROLE_ANY = ROLE_RUNNING | ROLE_STOPPED,
} Role;

/* The first that matches wins. The names are released, as `verdict.rule`; docs/verdicts.md lists
 * them. */
static const struct {
    const char *name;
    Role roles;
    RuleFunction *match;
} rules[] = {
    {"wait-cycle", ROLE_RUNNING, match_wait_cycle},
    {"lock-owner-gone", ROLE_RUNNING, match_lock_owner_gone},
    {"gpu-work-cannot-start", ROLE_RUNNING, match_gpu_work_cannot_start},
    {"grab-cycle", ROLE_SERVING, match_grab_cycle},
    {"server-grabbed", ROLE_SERVING, match_server_grabbed},
    {"server-blocked", ROLE_NOT_SERVING, match_server_blocked},
    {"server-gpu-wait", ROLE_NOT_SERVING, match_server_gpu_wait},
    {"server-kernel-wait", ROLE_NOT_SERVING, match_server_kernel_wait},
    {"server-spin", ROLE_NOT_SERVING, match_server_spin},
    {"server-not-serving", ROLE_NOT_SERVING, match_server_not_serving},
    {"renderer-gpu-wait", ROLE_SERVING, match_renderer_gpu_wait},
    {"gpu-driver-wait", ROLE_PROGRAM | ROLE_SERVING, match_gpu_driver_wait},
    {"blocked-by-grab", ROLE_PROGRAM, match_blocked_by_grab},
    {"blocked-on-peer", ROLE_PROGRAM | ROLE_SERVING, match_blocked_on_peer},
    {"blocked-on-bus-service", ROLE_PROGRAM, match_blocked_on_bus_service},
    {"gpu-work-overdue", ROLE_PROGRAM, match_gpu_work_overdue},
    {"gpu-wait", ROLE_PROGRAM, match_gpu_wait},
    {"spin", ROLE_PROGRAM, match_spin},
    {"kernel-wait", ROLE_PROGRAM, match_kernel_wait},
    {"no-bus-reply", ROLE_PROGRAM, match_no_bus_reply},
    {"awaits-bus-reply", ROLE_PROGRAM, match_awaits_bus_reply},
    {"no-waker", ROLE_PROGRAM, match_no_waker},
    {"event-loop-blocked", ROLE_PROGRAM, match_event_loop_blocked},
    {"lock-holder-stuck", ROLE_PROGRAM, match_lock_holder_stuck},
    {"child-failed", ROLE_PROGRAM, match_child_failed},
    {"cycle-stopped", ROLE_PROGRAM, match_cycle_stopped},
    {"awaited-thread-stuck", ROLE_PROGRAM, match_awaited_thread_stuck},
    {"stream-stalled", ROLE_PROGRAM, match_stream_stalled},
    {"only-housekeeping", ROLE_PROGRAM, match_only_housekeeping},
    {"worker-stuck", ROLE_PROGRAM | ROLE_SERVING, match_worker_stuck},
    {"driver-thread-stuck", ROLE_ANY, match_driver_thread_stuck},
    {"driver-fault", ROLE_ANY, match_driver_fault},
    {"stopped", ROLE_STOPPED, match_stopped},
    {"polls-path", ROLE_RUNNING, match_polls_path},
    {"working", ROLE_RUNNING, match_working},
    {"awaits-ranks", ROLE_RUNNING, match_awaits_ranks},
    {"polls-input", ROLE_RUNNING, match_polls_input},
    {"idle", ROLE_RUNNING, match_idle},
};

const char *rules_get_name(size_t index)
{
    return index < G_N_ELEMENTS(rules) ? rules[index].name : nullptr;
}

static Role get_role(const RuleInput *input)
{
    bool is_server = graph_must_serve(input->process);
    if (input->main_node->condition == CONDITION_STOPPED && (is_server || !input->working_node))
        return ROLE_STOPPED;
    if (!is_server)
        return ROLE_PROGRAM;
    return activity_is_serving(input->main_node->thread) ? ROLE_SERVING : ROLE_NOT_SERVING;
}

const Verdict *rules_judge(Diagnosis *diagnosis, const Process *process)
{
    Verdict *verdict = nullptr;
    if (g_hash_table_lookup_extended(diagnosis->verdicts, process, nullptr, (void **)&verdict))
        return verdict;
    g_hash_table_insert(diagnosis->verdicts, (Process *)process, nullptr);
    const Graph *graph = &diagnosis->graph;
    const Node *main_node = graph_get_main_node(graph, process);
    const RuleInput input = {
        .diagnosis = diagnosis,
        .graph = graph,
        .process = process,
        .is_first_process = process == graph->snapshot->processes->pdata[0],
        .main_node = main_node,
        .main_blocker = graph_follow_owners(graph, main_node, nullptr),
        .working_node = graph_find_working(graph, process),
        .listening_node = graph_find(graph, process, CONDITION_LISTENING),
    };
    Role role = get_role(&input);
    /* "stopped" and "idle" always match, and between them have every role. */
    for (size_t i = 0; !verdict && i < G_N_ELEMENTS(rules); i++)
        if (rules[i].roles & role && (verdict = rules[i].match(&input)))
            verdict->rule = rules[i].name;
    g_hash_table_insert(diagnosis->verdicts, (Process *)process, verdict);
    return verdict;
}
