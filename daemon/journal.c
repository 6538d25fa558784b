#include "daemon/journal.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "daemon/callers.h"
#include "daemon/monitor/background.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define INCIDENT_MESSAGE_ID "6f1c0b7e52a94d3c8e47d9a1b35c20f8"

static constexpr int MAX_PENDING_WRITES = 4096;
static constexpr double FLUSH_SECONDS = 1;

static void write_log_text(void *task)
{
    g_autofree char *text = task;
    (void)dprintf(STDERR_FILENO, "%s", text);
}

static void send_entry(void *task)
{
    g_autoptr(GPtrArray) fields = task;
    g_autoptr(GArray) vectors = g_array_new(FALSE, FALSE, sizeof(struct iovec));
    FOR_EACH(char, field, fields)
        g_array_append_vals(vectors, (&(struct iovec){field, strlen(field)}), 1);
    (void)sd_journal_sendv((const struct iovec *)(void *)vectors->data, (int)vectors->len);
}

static BackgroundQueue log_queue = {write_log_text, .max_threads = 1};
static BackgroundQueue entry_queue = {send_entry, .max_threads = 1};

static ssize_t queue_log_text(void *, const char *text, size_t size)
{
    static unsigned dropped_count;
    if (background_count_pending(&log_queue) >= MAX_PENDING_WRITES) {
        dropped_count++;
        return (ssize_t)size;
    }
    if (dropped_count > 0)
        background_push(
            &log_queue,
            g_strdup_printf("hangwatchd: dropped %u messages while stderr was blocked\n",
                            dropped_count));
    dropped_count = 0;
    background_push(&log_queue, g_strndup(text, size));
    return (ssize_t)size;
}

void journal_buffer_stderr(void)
{
    struct stat file;
    if (fstat(STDERR_FILENO, &file) < 0 || S_ISREG(file.st_mode))
        return;
    FILE *stream = fopencookie(nullptr, "w", (cookie_io_functions_t){.write = queue_log_text});
    if (stream && setvbuf(stream, nullptr, _IOLBF, 0) == 0)
        stderr = stream;
}

void journal_flush(void)
{
    background_drain(&entry_queue, FLUSH_SECONDS);
    background_drain(&log_queue, FLUSH_SECONDS);
}

static void add_field(GPtrArray *fields, const char *name, const char *value)
{
    if (!value)
        return;
    GString *field = g_string_new(nullptr);
    text_line(field, "%s=%s", name, value);
    g_ptr_array_add(fields, g_strchomp(g_string_free(field, FALSE)));
}

static void add_member(GPtrArray *fields, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    g_autofree char *upper = g_ascii_strup(key, -1);
    g_autofree char *name = g_strconcat("HANGWATCH_", upper, nullptr);
    g_autofree char *text = json_is_integer(value)
                                ? g_strdup_printf("%lld", json_integer_value(value))
                                : g_strdup(json_string_value(value));
    add_field(fields, name, text);
}

GPtrArray *journal_build_fields(const Incident *incident)
{
    static const char *const job_keys[] = {"slurm_job",  "slurm_step", "rank",
                                           "world_size", "container",  "pod"};
    const char *kind = verdict_kind_name(incident->diagnosis.kind);
    g_autofree char *pid = g_strdup_printf("%d", incident->pid);
    g_autofree char *message =
        g_strdup_printf("%s (pid %s): %s. %s", incident->stat.name, pid, kind,
                        json_get_text(incident->summary, "summary", ""));
    GPtrArray *fields = g_ptr_array_new_with_free_func(g_free);
    add_field(fields, "MESSAGE", message);
    add_field(fields, "MESSAGE_ID", INCIDENT_MESSAGE_ID);
    add_field(fields, "PRIORITY", G_STRINGIFY(LOG_WARNING));
    add_field(fields, "HANGWATCH_PID", pid);
    add_field(fields, "HANGWATCH_NAME", incident->stat.name);
    g_autofree char *owner = g_strdup_printf("%u", get_authorized_reader(incident->pid));
    add_field(fields, "HANGWATCH_UID", owner);
    add_member(fields, incident->summary, "summary");
    add_field(fields, "HANGWATCH_KIND", kind);
    add_field(fields, "HANGWATCH_BUNDLE", incident->bundle);
    for (size_t i = 0; i < G_N_ELEMENTS(job_keys); i++)
        add_member(fields, json_object_get(incident->summary, "job"), job_keys[i]);
    return fields;
}

void journal_log_incident(const Incident *incident)
{
    /* A daemon with --under is somebody's own, unless systemd started it. */
    if (incident->daemon->under && !g_getenv("JOURNAL_STREAM"))
        return;
    if (background_count_pending(&entry_queue) < MAX_PENDING_WRITES)
        background_push(&entry_queue, journal_build_fields(incident));
    else
        complain("dropped the journal entry for pid %d: %d entries are pending", incident->pid,
                 MAX_PENDING_WRITES);
}
