#include "report/text/gpu-text.h"

#include <math.h>

#include "lib/base/text.h"
#include "report/text/api-text.h"

enum {
    MAX_EVENTS_SHOWN = 5
};

static void append_member(GString *line, const char *label, const json_t *object, const char *key)
{
    const char *value = json_get_text(object, key, nullptr);
    if (value)
        g_string_append_printf(line, "%s%s", label, value);
}

static void append_device(GString *out, const json_t *device)
{
    g_autoptr(GString) line = g_string_new(json_get_text(device, "path", "?"));
    append_member(line, ": driver ", device, "driver");
    append_member(line, " ", device, "version");
    append_member(line, ", PCI ", device, "pci_id");
    append_member(line, " at ", device, "pci_slot");
    append_member(line, ", ", device, "power");
    text_paragraph(out, 2, line->str);
}

static void append_use(GString *out, const char *label, const json_t *use)
{
    double percent = json_get_measure(use, "percent");
    double bytes = json_get_measure(use, "memory_bytes");
    g_autofree char *load =
        isnan(percent) ? g_strdup("load unknown") : g_strdup_printf("%.0f%% busy", percent);
    g_autofree char *memory =
        isnan(bytes) ? g_strdup("") : g_strdup_printf(", %.0f MiB", bytes / 0x1p20);
    if (!isnan(percent) || !isnan(bytes))
        text_line(out, "  %s: %s%s", label, load, memory);
}

void gpu_text(GString *out, const json_t *gpu)
{
    g_autoptr(GString) body = g_string_new(nullptr);
    g_autofree char *apis = json_join(json_object_get(gpu, "apis"), nullptr, ", ");
    g_autofree char *files = json_join(json_object_get(gpu, "files"), nullptr, ", ");
    g_autofree char *in_bundle = g_strconcat("In the bundle: ", files, nullptr);
    const json_t *events = json_object_get(gpu, "events");
    size_t i;
    const json_t *entry;
    if (*apis)
        text_line(body, "  APIs: %s", apis);
    platforms_text(body, json_object_get(gpu, "platforms"));
    json_array_foreach(json_object_get(gpu, "devices"), i, entry)
        append_device(body, entry);
    append_use(body, "Its use", json_object_get(gpu, "use"));
    json_array_foreach(json_object_get(gpu, "nvml"), i, entry)
        append_use(body, json_get_text(entry, "name", "NVIDIA GPU"), entry);
    json_array_foreach(events, i, entry) {
        g_autofree char *age = text_duration(json_get_measure(entry, "seconds"));
        g_autofree char *line =
            g_strdup_printf("Kernel log, %s ago: %s", age, json_get_text(entry, "meaning", "?"));
        if (i + MAX_EVENTS_SHOWN >= json_array_size(events))
            text_paragraph(body, 2, line);
    }
    if (*files)
        text_paragraph(body, 2, in_bundle);
    if (body->len > 0)
        g_string_append_printf(out, "\nGPU\n%s", body->str);
}
