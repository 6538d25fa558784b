#include "report/bundle-members.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/each.h"
#include "lib/base/redact-command.h"
#include "lib/procfs/proc.h"
#include "report/bundle.h"
#include "report/text/report-text.h"

GVariantBuilder *members_new(void)
{
    return g_variant_builder_new(MEMBERS_TYPE);
}

void members_add(GVariantBuilder *members, const char *name, const GString *contents)
{
    g_variant_builder_add(
        members, "(s@ay)", name,
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, contents->str, contents->len, 1));
}

bool members_write(GVariantBuilder *members, int fd)
{
    g_autoptr(GVariantBuilder) owned = members;
    g_autoptr(GVariant) value = g_variant_builder_end(owned);
    ssize_t size = (ssize_t)g_variant_get_size(value);
    return write(fd, g_variant_get_data(value), (size_t)size) == size;
}

/* Takes `contents`. */
static void add(GVariantBuilder *members, const char *name, GString *contents)
{
    members_add(members, name, contents);
    g_string_free(contents, TRUE);
}

static void add_proc_file(GVariantBuilder *members, const Process *process, const char *file,
                          GString *contents)
{
    g_autofree char *name = g_strdup_printf("proc/%d/%s", process->pid, file);
    add(members, name, contents);
}

static void append_path(const Redactor *redactor, GString *out, const char *path, TextKind kind)
{
    g_autofree char *redacted = redact_text(redactor, path, kind);
    g_string_append_printf(out, "%s\n", redacted);
}

static GString *format_descriptors(const Redactor *redactor, const Process *process)
{
    GString *out = g_string_new(nullptr);
    FOR_EACH_VALUE(Descriptor, file, process->descriptors) {
        g_string_append_printf(out, "%d ", file->fd);
        /* Otherwise it is the kernel's own text, such as "pipe:[123456]". */
        append_path(redactor, out, file->target, *file->target == '/' ? TEXT_PATH : TEXT_CODE);
    }
    return out;
}

static GString *format_status(const Process *process)
{
    GString *out = g_string_new(nullptr);
    g_autofree char *name = g_strescape(process->stat.name, nullptr);
    /* The name is on the first line. */
    g_string_printf(out, "Name:\t%s%s", name, strchrnul(process->status, '\n'));
    return out;
}

static GString *format_maps(const Redactor *redactor, const Maps *maps)
{
    g_autoptr(GHashTable) code_paths = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < maps->count; i++)
        if (maps->items[i].executable)
            g_hash_table_add(code_paths, (char *)maps->items[i].path);
    GString *out = g_string_new(nullptr);
    for (const char *line = maps->text; *line;) {
        size_t length = strcspn(line, "\n");
        size_t name_offset = strcspn(line, "/[\n");
        g_autofree char *name = g_strndup(line + name_offset, length - name_offset);
        g_string_append_len(out, line, (gssize)name_offset);
        append_path(redactor, out, name,
                    g_hash_table_contains(code_paths, name) ? TEXT_CODE : TEXT_PATH);
        line += length + (line[length] == '\n');
    }
    return out;
}

static void add_process(const Redactor *redactor, GVariantBuilder *members, const Process *process)
{
    if (!process || process->is_private)
        return;
    add_proc_file(members, process, "descriptors", format_descriptors(redactor, process));
    add_proc_file(members, process, "status", format_status(process));
    if (process->maps)
        add_proc_file(members, process, "maps", format_maps(redactor, process->maps));
}

static const Process *process_of(const Snapshot *snapshot, const json_t *entry)
{
    return snapshot_find(snapshot, (pid_t)json_get_int(json_object_get(entry, "process"), "pid"));
}

static json_t *summary_of(const Process *process, const json_t *report, int64_t time_us)
{
    const json_t *verdict = json_object_get(report, "verdict");
    return json_pack(
        "{si si so sO sO sO sI sI so sO*}", "format", BUNDLE_FORMAT, "pid", process->pid, "name",
        json_text(process->stat.name), "kind", json_object_get(verdict, "kind"), "summary",
        json_object_get(verdict, "summary"), "time", json_object_get(report, "time"), "time_us",
        (json_int_t)time_us, "start_ticks", (json_int_t)process->stat.start_ticks, "boot_id",
        json_text_take(proc_boot_id()), "job",
        json_object_get(json_object_get(report, "process"), "job"));
}

/* Threads are most of a report, and are redacted as they are added to it. */
static void redact_report(const Redactor *redactor, json_t *report)
{
    static const char *const keys[] = {"process", "verdict", "api", "gaps"};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        redact_json(redactor, json_object_get(report, keys[i]));
    const json_t *others = json_object_get(report, "others");
    for (size_t i = 0; i < json_array_size(others); i++)
        redact_report(redactor, json_array_get(others, i));
}

/* Drivers name their clients by the kernel's copy of the name. */
static void replace_task_name(GString *text, const Process *process)
{
    const char *name = process->stat.comm;
    if (!strchr(process->stat.name, '*') || strlen(name) < strlen(REDACT_MASK))
        return;
    g_auto(GStrv) parts = g_strsplit(text->str, name, -1);
    g_autofree char *joined = g_strjoinv(process->stat.name, parts);
    g_string_assign(text, joined);
}

static void redact_driver_file(const Redactor *redactor, const Snapshot *snapshot,
                               const DriverFile *file, uid_t reader)
{
    GString *text = file->contents;
    /* A driver's dump may be binary; a log has NUL bytes after a crash. */
    bool is_log = g_str_has_suffix(file->name, ".log");
    for (size_t i = 0; is_log && i < text->len; i++)
        if (!text->str[i])
            text->str[i] = ' ';
    if (strlen(text->str) == text->len)
        FOR_EACH(Process, process, snapshot->processes)
            replace_task_name(text, process);
    if (is_log) {
        g_autofree char *log = redact_log(redactor, text->str);
        g_string_assign(text, log);
    }
    if (reader != 0)
        redact_kernel_addresses(text);
}

bool members_write_report(int fd, const Snapshot *snapshot, json_t *report,
                          const Redactor *redactor, uid_t reader, bool has_core)
{
    redact_report(redactor, report);
    if (has_core)
        json_object_set_new(report, "core", json_string(BUNDLE_CORE));
    g_autoptr(json_t) summary = summary_of(process_of(snapshot, report), report, snapshot->time_us);
    GVariantBuilder *members = members_new();
    add(members, BUNDLE_SUMMARY, json_format(summary, false));
    add(members, BUNDLE_TEXT, report_text(report));
    add(members, BUNDLE_REPORT, json_format(report, false));
    add_process(redactor, members, process_of(snapshot, report));
    FOR_EACH_VALUE(DriverFile, file, snapshot->files) {
        redact_driver_file(redactor, snapshot, file, reader);
        members_add(members, file->name, file->contents);
    }
    const json_t *others = json_object_get(report, "others");
    for (size_t i = 0; i < json_array_size(others); i++)
        add_process(redactor, members, process_of(snapshot, json_array_get(others, i)));
    return members_write(members, fd);
}
