#include "lib/model/diagnosis.h"

void verdict_free(Verdict *verdict)
{
    if (!verdict)
        return;
    g_ptr_array_unref(verdict->chain);
    g_ptr_array_unref(verdict->culprits);
    g_clear_pointer(&verdict->background, g_ptr_array_unref);
    g_free(verdict);
}

void diagnosis_free(Diagnosis *diagnosis)
{
    g_hash_table_unref(diagnosis->verdicts);
    graph_clear(&diagnosis->graph);
    g_free(diagnosis);
}

const Verdict *verdict_get_root(const Verdict *verdict)
{
    while (verdict->cause == CAUSE_PEER)
        verdict = verdict->behind;
    return verdict;
}

bool verdict_is_certain(const Verdict *verdict)
{
    return verdict->is_proven || verdict->kind == VERDICT_STOPPED || verdict->cause == CAUSE_FAULT;
}
