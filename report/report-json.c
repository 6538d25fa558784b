#include "report/report-json.h"

#include "lib/base/each.h"
#include "lib/procfs/proc.h"
#include "report/agent-json.h"
#include "report/bundle.h"
#include "report/gpu-json.h"
#include "report/threads-json.h"
#include "report/verdict-json.h"

static json_t *strings_json(char *const *strings)
{
    json_t *array = json_array();
    for (; strings && *strings; strings++)
        json_array_append_new(array, json_text(*strings));
    return array;
}

static json_t *relative_json(const Relative *relative)
{
    return json_pack("{si so}", "pid", relative->pid, "name", json_text(relative->name));
}

static json_t *relatives_json(const GArray *relatives)
{
    json_t *array = json_array();
    FOR_EACH_VALUE(Relative, relative, relatives)
        json_array_append_new(array, relative_json(relative));
    return array;
}

static json_t *process_json(const Process *process, bool in_full)
{
    json_t *json = json_pack("{si so}", "pid", process->pid, "name", json_text(process->stat.name));
    if (!in_full || process->is_private)
        return json;
    json_object_update_new(
        json,
        json_pack("{so so sI so so so so so}", "exe", json_text(process->exe), "command",
                  strings_json(process->command), "uid",
                  (json_int_t)proc_field_number(process->status, "Uid", 10), "user",
                  json_text(process->user), "tracer",
                  process->tracer.pid ? relative_json(&process->tracer) : json_null(), "preloads",
                  strings_json(process->preloads), "parents", relatives_json(process->parents),
                  "children", relatives_json(process->children)));
    json_object_set_new(json, "environment", strings_json(process->environment));
    if (process->job)
        json_object_set(json, "job", process->job);
    return json;
}

static json_t *site_in(const void *process, const AgentSite *site)
{
    return site_json(process, site);
}

static pid_t outer_tid_in(const void *process, pid_t tid)
{
    const Thread *thread = process_find_inner(process, tid);
    return thread ? thread->tid : tid;
}

static json_t *api_json(const Snapshot *snapshot, const Process *process)
{
    return agent_state_json(
        process->agent_state,
        &(AgentStateView){snapshot->clocks.monotonic, site_in, outer_tid_in, process});
}

static json_t *system_json(const SystemInfo *system)
{
    return json_pack("{so so so ss}", "kernel", json_text(system->kernel), "machine",
                     json_text(system->machine), "host", json_text(system->host), "hangwatch",
                     HANGWATCH_VERSION);
}

static json_t *gaps_json(const Snapshot *snapshot)
{
    json_t *gaps = json_array();
    FOR_EACH_VALUE(Gap, gap, snapshot->gaps)
        json_array_append_new(
            gaps, json_pack("{so so}", "what", json_text(gap->what), "why", json_text(gap->why)));
    return gaps;
}

json_t *report_of_stacks(const Snapshot *snapshot, const Redactor *redactor)
{
    Process *process = snapshot->processes->pdata[0];
    return json_pack("{si so so so}", "format", BUNDLE_FORMAT, "process",
                     process_json(process, false), "threads",
                     report_threads(process, nullptr, redactor), "gaps", gaps_json(snapshot));
}

static bool is_on_chain(const Verdict *verdict, const Process *process)
{
    for (; verdict; verdict = verdict->behind) {
        FOR_EACH(Node, node, verdict->culprits)
            if (node->thread->process == process)
                return true;
        if (verdict->process == process || verdict->grabbed == process)
            return true;
    }
    return false;
}

static json_t *others_json(const Diagnosis *diagnosis, const Redactor *redactor)
{
    const Snapshot *snapshot = diagnosis->graph.snapshot;
    json_t *others = json_array();
    FOR_EACH(Process, process, snapshot->processes)
        if (process != diagnosis->subject &&
            (is_on_chain(diagnosis->verdict, process) || process->stat.is_kernel_thread))
            json_array_append_new(others,
                                  json_pack("{so so so}", "process", process_json(process, true),
                                            "api", api_json(snapshot, process), "threads",
                                            report_threads(process, &diagnosis->graph, redactor)));
    return others;
}

static json_t *format_time(int64_t time_us)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) time = g_date_time_add(epoch, time_us);
    return json_text_take(time ? g_date_time_format_iso8601(time) : nullptr);
}

json_t *report_of_diagnosis(const Diagnosis *diagnosis, const Redactor *redactor)
{
    const Process *process = diagnosis->subject;
    const Snapshot *snapshot = diagnosis->graph.snapshot;
    const Verdict *verdict = diagnosis->verdict;
    json_t *verdict_json = verdict_to_json(diagnosis);
    json_object_set_new(verdict_json, "waiters",
                        relatives_json(verdict->kind == VERDICT_NONE ? nullptr : process->waiters));
    json_object_set_new(verdict_json, "also_stuck", relatives_json(process->also_stuck));
    json_object_set_new(verdict_json, "watched_seconds", json_measure(process->seconds));
    json_object_set_new(verdict_json, "working", json_boolean(verdict->is_working));
    json_t *history = snapshot->history;
    /* The history is that of the process that the daemon was watching. */
    bool has_history = json_is_array(history) && process == snapshot->processes->pdata[0];
    return json_pack(
        "{si so so so so so so so so so so}", "format", BUNDLE_FORMAT, "time",
        format_time(snapshot->time_us), "process", process_json(process, true), "verdict",
        verdict_json, "threads", report_threads(process, &diagnosis->graph, redactor), "others",
        others_json(diagnosis, redactor), "gpu", driver_report(snapshot, process), "api",
        api_json(snapshot, process), "history", has_history ? json_incref(history) : json_array(),
        "system", system_json(&snapshot->system), "gaps", gaps_json(snapshot));
}
