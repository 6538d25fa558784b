#include "daemon/status-json.h"

#include "lib/base/each.h"
#include "lib/gpu/use.h"
#include "report/phrases.h"
#include "report/thread-state-json.h"

static void add_rates(json_t *object, const Rates *rates)
{
    json_object_set_new(object, "cpu_percent", json_measure(rates->cpu_percent));
    json_object_set_new(object, "ioctls_per_second", json_measure(rates->ioctls_per_second));
    json_object_set_new(object, "signals_per_second", json_measure(rates->signals_per_second));
}

json_t *history_to_json(const History *history, double now)
{
    json_t *array = json_array();
    g_autoptr(GArray) samples = history_list_samples(history);
    FOR_EACH_VALUE(RateSample, sample, samples) {
        json_t *json = json_pack("{so}", "seconds_ago", json_measure(now - sample->time));
        add_rates(json, &sample->rates);
        json_array_append_new(array, json);
    }
    return array;
}

static json_t *thread_status_to_json(const ThreadStatus *thread, double now)
{
    const struct ioctl_activity *ioctl = &thread->state->activity.ioctl;
    json_t *json = thread_json(thread->state);
    if (thread->state->has_activity)
        json_object_update_new(json, json_pack("{s{sI sI sI so*} sI}", "ioctls", "count",
                                               (json_int_t)ioctl->count, "errors",
                                               (json_int_t)ioctl->errors, "restarts",
                                               (json_int_t)ioctl->restarts, "in_flight",
                                               thread_ioctl_json(thread->state, now),
                                               "signal_count", (json_int_t)thread->signal_count));
    return json;
}

static json_t *client_status_to_json(const ClientStatus *client, double now)
{
    const ClientTraits *traits = client->traits;
    json_t *devices = json_array();
    for (guint i = 0; traits && i < traits->devices->len; i++)
        json_array_append_new(devices,
                              json_text(g_array_index(traits->devices, GpuDevice, i).path));
    json_t *json =
        json_pack("{si so so so so ss? ss}", "pid", client->pid, "name", json_text(client->name),
                  "user", json_text(client->user), "apis",
                  json_texts(traits ? traits->apis : nullptr), "devices", devices, "role",
                  traits ? display_role_name(traits->display) : nullptr, "state", client->state);
    add_rates(json, &client->rates);
    if (client->gpu_use)
        json_object_set_new(json, "gpu", gpu_use_json(client->earlier_gpu_use, client->gpu_use));
    if (client->threads) {
        json_t *threads = json_array();
        FOR_EACH_VALUE(ThreadStatus, thread, client->threads)
            json_array_append_new(threads, thread_status_to_json(thread, now));
        json_object_set_new(json, "threads", threads);
    }
    return json;
}

static json_t *probes_status_to_json(const ProbesStatus *probes)
{
    const char *ioctls = probes->always_counts_ioctls ? "always" : "during-looks";
    return json_pack("{sb ss? ss? ss* sb}", "bpf", probes->is_loaded, "ioctls",
                     probes->is_loaded ? ioctls : nullptr, "why", probes->failure, "why_no_fentry",
                     probes->fentry_failure, "broken", probes->is_broken);
}

GString *status_format_json(const DaemonStatus *status)
{
    json_t *clients = json_array();
    FOR_EACH_VALUE(ClientStatus, client, status->clients)
        json_array_append_new(clients, client_status_to_json(client, status->time));
    g_autoptr(json_t) json = json_pack(
        "{sb so so so* ss*}", "daemon", status->is_running, "probes",
        probes_status_to_json(&status->probes), "clients", clients, "store",
        status->is_running ? json_text(status->store) : nullptr, "why", status->unlisted_reason);
    return json_format(json, false);
}
