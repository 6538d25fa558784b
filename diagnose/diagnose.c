#include "diagnose/diagnose.h"

#include "diagnose/cycles.h"
#include "diagnose/graph.h"
#include "diagnose/rules/rules.h"

Diagnosis *diagnose(const Snapshot *snapshot)
{
    Diagnosis *diagnosis = g_new0(Diagnosis, 1);
    diagnosis->subject = snapshot_get_subject(snapshot);
    diagnosis->verdicts =
        g_hash_table_new_full(nullptr, nullptr, nullptr, (GDestroyNotify)verdict_free);
    graph_init(&diagnosis->graph, snapshot);
    graph_mark_cycles(&diagnosis->graph);
    diagnosis->verdict = rules_judge(diagnosis, snapshot->processes->pdata[0]);
    return diagnosis;
}

bool *diagnose_working_threads(const Snapshot *snapshot)
{
    g_auto(Graph) graph = {};
    graph_init(&graph, snapshot);
    bool *working_threads = g_new(bool, snapshot->thread_count);
    for (unsigned i = 0; i < snapshot->thread_count; i++)
        working_threads[i] = graph.nodes[i].condition == CONDITION_WORKING;
    return working_threads;
}
