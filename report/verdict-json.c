#include "report/verdict-json.h"

#include "lib/base/each.h"
#include "report/advice.h"
#include "report/observations.h"
#include "report/phrases.h"
#include "report/summary.h"

static constexpr int MAX_LINKS = 16;

static GPtrArray *chain_nodes(const Verdict *verdict)
{
    GPtrArray *chain = g_ptr_array_new();
    unsigned step_count = 0;
    for (const Verdict *step = verdict; step; step = step->behind) {
        if (step->behind && ++step_count > MAX_LISTED_PEERS)
            continue;
        g_autoptr(GPtrArray) nodes = g_ptr_array_copy(step->chain, nullptr, nullptr);
        FOR_EACH(Node, node, step->culprits)
            if (!step->behind && nodes->len < MAX_LINKS && !g_ptr_array_find(nodes, node, nullptr))
                g_ptr_array_add(nodes, node);
        g_ptr_array_set_size(nodes, MIN((int)nodes->len, MAX_LINKS));
        g_ptr_array_extend(chain, nodes, nullptr, nullptr);
    }
    return chain;
}

static json_t *thread_id_json(const Node *node)
{
    return json_pack("{si si}", "pid", node->thread->process->pid, "tid", node->thread->tid);
}

static json_t *wait_json(const Node *node)
{
    json_t *ends = json_array();
    if (node->owner)
        json_array_append_new(ends, thread_id_json(node->owner));
    if (node->bus_service)
        json_array_append_new(ends, json_pack("{si}", "pid", node->bus_service->pid));
    for (guint i = 0;
         node->peers && !node->bus_service && i < MIN(node->peers->len, MAX_LISTED_PEERS); i++)
        json_array_append_new(
            ends, json_pack("{si}", "pid", ((const Process *)node->peers->pdata[i])->pid));
    json_t *wait = thread_id_json(node);
    json_object_update_new(
        wait, json_pack("{so so}", "what", json_text_take(phrase_doing(node)), "on", ends));
    return wait;
}

json_t *verdict_to_json(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    json_t *culprits = json_array();
    FOR_EACH(Node, node, verdict->culprits)
        json_array_append_new(culprits, thread_id_json(node));
    json_t *chain = json_array();
    json_t *waits = json_array();
    g_autoptr(GPtrArray) nodes = chain_nodes(verdict);
    FOR_EACH(Node, node, nodes) {
        json_array_append_new(chain, json_text_take(phrase_link(node, diagnosis->subject)));
        json_array_append_new(waits, wait_json(node));
    }
    json_t *sentences = json_array();
    observations_add(sentences, diagnosis);
    const char *certainty = verdict_is_certain(verdict) ? "proven" : "likely";
    return json_pack("{ss ss ss so so so so so so}", "kind", verdict_kind_name(verdict->kind),
                     "rule", verdict->rule, "certainty", certainty, "summary",
                     json_text_take(summary_format(diagnosis)), "culprits", culprits, "chain",
                     chain, "waits", waits, "evidence", sentences, "next",
                     json_text_take(advice_format(diagnosis)));
}
