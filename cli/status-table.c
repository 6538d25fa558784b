#include "cli/status-table.h"

#include <math.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "report/text/stacks-text.h"

#define ROW_FORMAT "%7s %-8.8s %-15.15s %-11s %4s %4s %7s %5s  %s"
/* What is left of 80 columns for the last one. */
static constexpr int USES_WIDTH = 10;

static char *join_uses(const json_t *client)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    const char *role = json_get_text(client, "role", nullptr);
    if (role)
        g_strv_builder_add(builder, role);
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(client, "apis"), i, item)
        g_strv_builder_add(builder, json_string_value(item) ?: "?");
    json_array_foreach(json_object_get(client, "devices"), i, item)
        g_strv_builder_add(builder, text_basename(json_string_value(item) ?: "?"));
    double bytes = json_get_measure(json_object_get(client, "gpu"), "memory_bytes");
    g_autofree char *memory = g_strdup_printf("%.0f MiB", bytes / 0x1p20);
    if (!isnan(bytes))
        g_strv_builder_add(builder, memory);
    g_auto(GStrv) parts = g_strv_builder_end(builder);
    return g_strjoinv(", ", parts);
}

static GArray *parse_threads(const json_t *threads)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(ThreadRow));
    size_t i;
    const json_t *thread;
    json_array_foreach(threads, i, thread) {
        ThreadRow row = {
            .tid = (pid_t)json_get_int(thread, "tid"),
            .name = json_get_text(thread, "name", "?"),
            .cpu_seconds = json_get_measure(thread, "cpu_seconds"),
            .state = thread_state_text(thread),
        };
        g_array_append_val(rows, row);
    }
    return rows;
}

static ClientRow parse_client(const json_t *client)
{
    const json_t *threads = json_object_get(client, "threads");
    return (ClientRow){
        .pid = (pid_t)json_get_int(client, "pid"),
        .user = json_get_text(client, "user", "?"),
        .name = json_get_text(client, "name", "?"),
        .state = json_get_text(client, "state", "?"),
        .cpu_percent = json_get_measure(client, "cpu_percent"),
        .gpu_percent = json_get_measure(json_object_get(client, "gpu"), "percent"),
        .ioctls_per_second = json_get_measure(client, "ioctls_per_second"),
        .signals_per_second = json_get_measure(client, "signals_per_second"),
        .uses = join_uses(client),
        .bundle = json_get_text(client, "bundle", nullptr),
        .threads = threads ? parse_threads(threads) : nullptr,
    };
}

StatusTable status_table_parse(const json_t *status)
{
    const json_t *probes = json_object_get(status, "probes");
    StatusTable table = {
        .is_daemon_running = json_is_true(json_object_get(status, "daemon")),
        .has_bpf = json_is_true(json_object_get(probes, "bpf")),
        .always_counts_ioctls = g_str_equal(json_get_text(probes, "ioctls", ""), "always"),
        .probes_failure = json_get_text(probes, "why", nullptr),
        .unlisted_reason = json_get_text(status, "why", nullptr),
        .clients = g_array_new(FALSE, FALSE, sizeof(ClientRow)),
    };
    size_t i;
    const json_t *client;
    json_array_foreach(json_object_get(status, "clients"), i, client) {
        ClientRow row = parse_client(client);
        g_array_append_val(table.clients, row);
    }
    return table;
}

void status_table_clear(StatusTable *table)
{
    FOR_EACH_VALUE(ClientRow, client, table->clients) {
        FOR_EACH_VALUE(ThreadRow, thread, client->threads)
            g_free(thread->state);
        g_clear_pointer(&client->threads, g_array_unref);
        g_free(client->uses);
    }
    g_clear_pointer(&table->clients, g_array_unref);
}

static char *format_rate(double rate)
{
    return isnan(rate) ? g_strdup("-") : g_strdup_printf("%.0f", rate);
}

static void append_threads(GString *out, const GArray *threads)
{
    text_line(g_string_append_c(out, '\n'), "%7s %-15s %9s  %s", "TID", "NAME", "CPU TIME",
              "STATE");
    FOR_EACH_VALUE(ThreadRow, thread, threads)
        text_line(out, "%7d %-15s %7.2f s  %s", thread->tid, thread->name, thread->cpu_seconds,
                  thread->state);
}

static void append_client(GString *out, const ClientRow *client)
{
    g_autofree char *pid = g_strdup_printf("%d", client->pid);
    g_autofree char *cpu = format_rate(client->cpu_percent);
    g_autofree char *gpu = format_rate(client->gpu_percent);
    g_autofree char *ioctls = format_rate(client->ioctls_per_second);
    g_autofree char *signals = format_rate(client->signals_per_second);
    bool uses_fit = strlen(client->uses) <= USES_WIDTH;
    text_line(out, ROW_FORMAT, pid, client->user, client->name, client->state, cpu, gpu, ioctls,
              signals, uses_fit ? client->uses : "");
    if (!uses_fit)
        text_paragraph(out, 8, client->uses);
    if (client->bundle)
        text_line(out, "        hangwatch show %s", text_basename(client->bundle));
    if (client->threads)
        append_threads(out, client->threads);
}

static void append_footer(GString *out, const StatusTable *table)
{
    g_string_append_c(out, '\n');
    if (!table->is_daemon_running)
        text_line(out, "hangwatchd is not running, so hangs are not being noticed.");
    else if (!table->has_bpf)
        text_line(out, "hangwatchd is watching through /proc: %s.",
                  table->probes_failure ?: "no reason was given");
    else if (table->probes_failure)
        text_line(out, "hangwatchd is watching with BPF, but cannot count system calls: %s.",
                  table->probes_failure);
    else if (table->always_counts_ioctls)
        text_line(out, "hangwatchd is watching with BPF.");
    else
        text_line(out,
                  "hangwatchd is watching with BPF. Without fentry, it counts ioctls on demand.");
}

GString *status_table_format(const StatusTable *table, pid_t pid)
{
    GString *out = g_string_new(nullptr);
    if (table->unlisted_reason) {
        g_autofree char *explanation = g_strdup_printf(
            "Pid %d is not listed: %s. 'hangwatch dump %d' works on any process, and "
            "'hangwatch watch %d' has the daemon watch one.",
            pid, table->unlisted_reason, pid, pid);
        text_paragraph(out, 0, explanation);
    } else if (table->clients->len == 0) {
        text_line(out, "No GPU clients.");
    } else {
        text_line(out, ROW_FORMAT, "PID", "USER", "NAME", "STATE", "CPU%", "GPU%", "IOCTL/S",
                  "SIG/S", "USES");
    }
    FOR_EACH_VALUE(ClientRow, client, table->clients)
        append_client(out, client);
    append_footer(out, table);
    return out;
}
