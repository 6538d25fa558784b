/* Whatever /proc, a driver or a process can put in a text. */
#include "lib/base/text.h"
#include "lib/base/redact-command.h"
#include "lib/gpu/events.h"
#include "lib/gpu/use.h"
#include "lib/model/libraries.h"
#include "lib/procfs/job-info.h"
#include "lib/procfs/proc.h"
#include "report/text/job-text.h"
#include "symbolize/runtimes/python/code.h"
#include "tests/fuzz/fuzz.h"

static void parse_proc(const char *text)
{
    ProcStat stat;
    (void)proc_parse_stat(text, &stat);
    (void)proc_inner_id(text);
    g_autoptr(Maps) maps = maps_parse(g_strdup(text));
    for (size_t i = 0; i < maps->count; i++) {
        (void)maps_module_of_data(maps, maps_find(maps, maps->items[i].start));
        (void)gpu_runtime_find(maps->items[i].path);
    }
}

static void parse_driver(const char *text)
{
    GpuEvent event;
    GpuUse use = {.time = 1};
    (void)gpu_event_from_log(text, &event);
    (void)gpu_event_from_uevent(text, &event);
    gpu_event_from_dump("xe", text, &event);
    gpu_use_add(&use, text);
    json_decref(gpu_use_json(&(GpuUse){}, &use));
}

static void parse_words(const char *text)
{
    g_auto(GStrv) words = g_strsplit(text, "\n", -1);
    g_autoptr(json_t) job_info = job_info_new(words, text);
    g_free(job_info_text(job_info));
    g_autoptr(Redactor) redactor = redactor_new();
    g_strfreev(redact_command(redactor, words, nullptr, nullptr));
    g_strfreev(redact_environment(redactor, words, nullptr));
    g_free(redact_text(redactor, text, TEXT_PATH));
    g_free(redact_text(redactor, text, TEXT_CODE));
    char name[TASK_NAME_SIZE];
    g_strlcpy(name, text, sizeof(name));
    (void)redact_task_name(redactor, name);
}

static void print(const char *text)
{
    GString *out = g_string_new(nullptr);
    g_autoptr(Redactor) redactor = redactor_new();
    g_autofree char *log = redact_log(redactor, text);
    g_autoptr(GString) masked = g_string_new(log);
    redact_kernel_addresses(masked);
    text_paragraph(out, 2, masked->str);
    assert_harmless(out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const char *) = {parse_proc, parse_driver, parse_words, print};
    g_autofree char *text = g_strndup((const char *)data, size);
    for (size_t i = 0; i < G_N_ELEMENTS(parsers); i++)
        parsers[i](text);
    const PythonCode code = {.lines = &(GByteArray){(guint8 *)data, (guint)size}};
    for (unsigned minor = 10; minor <= 11; minor++)
        g_assert_cmpint(python_code_line(&code, minor, (int64_t)size), >=, 0);
    return 0;
}
