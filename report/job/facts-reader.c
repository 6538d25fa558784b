#include "report/job/facts-reader.h"

#include "lib/model/libraries.h"
#include "lib/procfs/job-info.h"
#include "report/text/frame-text.h"

static constexpr int MAX_WORLD_SIZE = 1 << 24;

static MessagingState parse_messaging_state(const char *name)
{
    return g_str_equal(name, "moving")    ? MESSAGING_MOVING
           : g_str_equal(name, "awaited") ? MESSAGING_AWAITED
           : *name                        ? MESSAGING_UNKNOWN
                                          : MESSAGING_NOT_SEEN;
}

/* Takes `json`, which may be NULL. */
static bool set_thread(FactsReader *reader, json_t *json)
{
    facts_reader_clear(reader);
    reader->thread_json = json;
    reader->thread = (ThreadFacts){
        .tid = (pid_t)json_get_int(json, "tid"),
        .system_call = json_get_text(json_object_get(json, "syscall"), "name", ""),
        .messaging = parse_messaging_state(json_get_text(json, "messages", "")),
        .frames = g_array_new(FALSE, FALSE, sizeof(ReportFrame)),
        .hot_spots = g_array_new(FALSE, FALSE, sizeof(SampledFrame)),
    };
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(json, "frames"), i, item) {
        const ReportFrame frame = frame_from_json(item);
        g_array_append_val(reader->thread.frames, frame);
    }
    json_array_foreach(json_object_get(json, "hot_spots"), i, item) {
        const SampledFrame spot = {frame_from_json(item), json_get_int(item, "samples")};
        g_array_append_val(reader->thread.hot_spots, spot);
    }
    return json != nullptr;
}

bool facts_reader_read_thread(FactsReader *reader)
{
    for (JsonSpan span; json_span_next(&reader->unread_threads, &span);)
        if (json_span_contains_any(span, collective_call_markers) &&
            set_thread(reader, json_span_parse(span)))
            return true;
    return false;
}

void facts_reader_clear(FactsReader *reader)
{
    g_clear_pointer(&reader->thread.frames, g_array_unref);
    g_clear_pointer(&reader->thread.hot_spots, g_array_unref);
    g_clear_pointer(&reader->thread_json, json_release);
}

static const char *intern_member(const json_t *object, const char *key, const char *fallback)
{
    return g_intern_string(json_get_text(object, key, fallback));
}

static const json_t *get_job_info(const RawReport *report)
{
    return json_object_get(json_object_get(report->heading, "process"), "job");
}

static void read_job_info(ProcessFacts *facts, const json_t *job)
{
    json_int_t rank = json_get_int(job, "rank");
    json_int_t size = json_get_int(job, "world_size");
    bool has_rank = json_is_integer(json_object_get(job, "rank")) && rank >= 0 &&
                    rank < MAX_WORLD_SIZE && !json_get_bool(job, "forked");
    facts->rank = has_rank ? (int)rank : NO_RANK;
    facts->world_size = size > rank && size <= MAX_WORLD_SIZE ? (int)size : 0;
    facts->host = intern_member(job, "slurm_node", facts->machine);
    facts->slurm_job = intern_member(job, "slurm_job", nullptr);

    /* Other launchers may use a step for each node. */
    const char *launcher = json_get_text(job, "launcher", "");
    bool is_one_step = g_str_equal(launcher, "slurm");
    g_autofree char *run_id = g_strdup_printf(
        "%s %s %s %s %d", launcher, json_get_text(job, "run", ""), facts->slurm_job ?: "",
        is_one_step ? json_get_text(job, "slurm_step", "") : "", facts->world_size);
    facts->run_id = g_intern_string(run_id);
}

static void read_verdict(ProcessFacts *facts, const json_t *verdict)
{
    const char *kind_name = json_get_text(verdict, "kind", verdict_kind_name(VERDICT_NONE));
    if (!verdict_kind_parse(kind_name, &facts->kind)) {
        facts->kind = VERDICT_BLOCKED;
        facts->unknown_kind = g_intern_string(kind_name);
    }
    facts->summary = g_strdup(json_get_text(verdict, "summary", ""));
    facts->is_proven = g_str_equal(json_get_text(verdict, "certainty", ""), "proven");
    facts->is_working = json_get_bool(verdict, "working");
}

static size_t count_threads(JsonSpan threads_after_main)
{
    size_t count = 1;
    for (JsonSpan span; count < MAX_THREADS_COUNTED && json_span_next(&threads_after_main, &span);)
        count++;
    return count;
}

ProcessFacts *facts_reader_read_process(FactsReader *reader, const char *bundle,
                                        const RawReport *report)
{
    JsonSpan span;
    reader->unread_threads = json_span_inside(report->threads);
    bool has_threads = json_span_next(&reader->unread_threads, &span);
    if (!set_thread(reader, has_threads ? json_span_parse(span) : json_null()))
        return nullptr;

    const json_t *process = json_object_get(report->heading, "process");
    const json_t *parents = json_object_get(process, "parents");
    ProcessFacts *facts = g_new(ProcessFacts, 1);
    *facts = (ProcessFacts){
        .bundle = g_strdup(bundle),
        .time_us = report_get_time_us(report->heading),
        .machine = intern_member(json_object_get(report->heading, "system"), "host", "?"),
        .name = intern_member(process, "name", ""),
        .pid = (pid_t)json_get_int(process, "pid"),
        .thread_count = count_threads(reader->unread_threads),
    };
    for (size_t i = 0; i < MAX_ANCESTORS; i++)
        facts->ancestors[i] = (pid_t)json_get_int(json_array_get(parents, i), "pid");
    read_verdict(facts, json_object_get(report->heading, "verdict"));
    read_job_info(facts, get_job_info(report));
    return facts;
}

bool raw_report_is_in_slurm_job(const RawReport *report, const char *id)
{
    return job_info_is_in_slurm_job(get_job_info(report), id);
}
