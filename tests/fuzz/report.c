/* A report from anywhere, through all that reads or draws one. */
#include "diagnose/job/diagnose-job.h"
#include "diagnose/job/position.h"
#include "report/html/page.h"
#include "report/job/facts-reader.h"
#include "report/job/merged-json.h"
#include "report/job/merged-text.h"
#include "report/markdown.h"
#include "report/text/report-text.h"
#include "tests/fuzz/fuzz.h"

static void merge_report(const GString *text)
{
    g_auto(RawReport) report = {};
    g_auto(FactsReader) reader = {};
    if (!raw_report_parse(&report, &(JsonSpan){text->str, text->str + text->len}, nullptr))
        return;
    ProcessFacts *process = facts_reader_read_process(&reader, "bundle", &report);
    if (!process)
        return;
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(process_facts_free);
    g_ptr_array_add(processes, process);
    (void)position_set_from_main_thread(process, &reader.thread);
    while (facts_reader_read_thread(&reader))
        (void)position_set_from_other_thread(process, &reader.thread);
    process->rank = MAX(process->rank, 0);
    g_autoptr(JobDiagnosis) job = diagnose_job(processes);
    g_autoptr(GPtrArray) skipped_files = g_ptr_array_new();
    g_autoptr(json_t) merged = job_diagnosis_to_json(job, skipped_files);
    assert_harmless(merged_format_text(merged));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_autoptr(json_t) report = json_parse_sharing(text, "threads");
    if (!report)
        return 0;
    assert_harmless(report_text(report));
    assert_harmless(json_format(report, true));
    assert_harmless(markdown_text(report));
    GString *page = page_render_report(report);
    g_assert_null(strstr(page->str, "<script"));
    assert_harmless(page);
    merge_report(text);
    return 0;
}
