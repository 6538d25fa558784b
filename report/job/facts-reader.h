/* Reads a process's facts from its report, parsing as few of its threads as possible. */
#pragma once

#include "lib/model/job-facts.h"
#include "report/raw-report.h"
#include "report/thread-state-json.h"

typedef struct {
    ThreadFacts thread; /* The one last read. */
    json_t *thread_json;
    JsonSpan unread_threads;
} FactsReader;

/* `reader` must be zeroed, and its `thread` is then the main thread. NULL if that is malformed.
 * Thread-safe. */
ProcessFacts *facts_reader_read_process(FactsReader *reader, const char *bundle,
                                        const RawReport *report);
/* Advances `thread` to the next one that may be in a collective call. */
bool facts_reader_read_thread(FactsReader *reader);
void facts_reader_clear(FactsReader *reader);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FactsReader, facts_reader_clear)

/* `id` is a job, "4120", or a step, "4120.0". */
bool raw_report_is_in_slurm_job(const RawReport *report, const char *id);
