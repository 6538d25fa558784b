#include "lib/gpu/use.h"

#include <math.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/gpu/devices.h"
#include "lib/procfs/proc.h"

/* So that the sum of all regions fits in a JSON integer. */
static constexpr double MAX_REGION_BYTES = 0x1p58;

static const EngineUse *find_engine(const GpuUse *use, const char *name)
{
    for (unsigned i = 0; i < use->engine_count; i++)
        if (g_str_equal(use->engines[i].name, name))
            return &use->engines[i];
    return nullptr;
}

static void add_engine(GpuUse *use, const char *fdinfo, const char *name, double busy,
                       bool is_cycles)
{
    g_autofree char *in_time = g_strconcat("drm-engine-", name, nullptr);
    g_autofree char *total = g_strconcat("drm-total-cycles-", name, nullptr);
    g_autofree char *capacity = g_strconcat("drm-engine-capacity-", name, nullptr);
    EngineUse *engine = (EngineUse *)find_engine(use, name);
    if ((is_cycles && (proc_field(fdinfo, in_time) || !proc_field(fdinfo, total))) ||
        (!engine && use->engine_count == MAX_ENGINES))
        return;
    engine = engine ?: &use->engines[use->engine_count++];
    g_strlcpy(engine->name, name, sizeof(engine->name));
    engine->busy += busy;
    engine->elapsed = is_cycles ? (double)proc_field_number(fdinfo, total, 10) : 0;
    engine->capacity = MAX((double)proc_field_number(fdinfo, capacity, 10), 1);
}

static void add_region(GpuUse *use, const char *name, double amount, const char *unit)
{
    unsigned at = 0;
    while (at < use->region_count && !g_str_equal(use->regions[at].name, name))
        at++;
    if (at == MAX_REGIONS)
        return;
    use->region_count = MAX(use->region_count, at + 1);
    g_strlcpy(use->regions[at].name, name, sizeof(use->regions[at].name));
    use->regions[at].bytes += amount * (strstr(unit, "KiB")   ? 0x1p10
                                        : strstr(unit, "MiB") ? 0x1p20
                                                              : 1);
    use->regions[at].bytes = MIN(use->regions[at].bytes, MAX_REGION_BYTES);
}

static const char *after_prefix(const char *key, const char *prefix)
{
    return g_str_has_prefix(key, prefix) ? key + strlen(prefix) : nullptr;
}

void gpu_use_add(GpuUse *use, const char *fdinfo)
{
    g_autofree char *copy = g_strdup(fdinfo);
    char *rest = copy;
    /* drm-memory is the old name for drm-resident, and a driver may give both. */
    const char *resident = strstr(fdinfo, "drm-resident-") ? "drm-resident-" : "drm-memory-";
    use->clients++;
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, ":");
        const char *name;
        if (!key || !value || after_prefix(key, "drm-engine-capacity-"))
            continue;
        double number = (double)g_ascii_strtoull(value, &value, 10);
        if ((name = after_prefix(key, "drm-engine-")))
            add_engine(use, fdinfo, name, number, false);
        else if ((name = after_prefix(key, "drm-cycles-")))
            add_engine(use, fdinfo, name, number, true);
        else if ((name = after_prefix(key, resident)))
            add_region(use, name, number, value);
    }
}

void gpu_use_read(GpuUse *use, pid_t tid, const GArray *descriptors, const GArray *devices)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    *use = (GpuUse){};
    FOR_EACH_VALUE(Descriptor, file, descriptors) {
        const GpuDevice *device = gpu_device_of(devices, file);
        g_autofree char *fdinfo = device && !gpu_device_is_asleep(device)
                                      ? read_file("/proc/%d/fdinfo/%d", tid, file->fd)
                                      : nullptr;
        const char *id = proc_field(fdinfo, "drm-client-id");
        /* Duplicated descriptors share one open file. */
        if (fdinfo && id &&
            g_hash_table_add(seen,
                             g_strdup_printf("%s %.*s", device->path, (int)strcspn(id, "\n"), id)))
            gpu_use_add(use, fdinfo);
    }
    use->time = monotonic_seconds();
}

static double engine_share(const GpuUse *before, const GpuUse *after, const EngineUse *engine)
{
    /* Some drivers leave an engine out until it has been used. */
    const EngineUse *earlier = find_engine(before, engine->name) ?: &(EngineUse){};
    double elapsed = engine->elapsed > 0 ? engine->elapsed - earlier->elapsed
                                         : (after->time - before->time) * 1e9;
    return elapsed > 0 ? CLAMP((engine->busy - earlier->busy) / elapsed / engine->capacity, 0, 1)
                       : NAN;
}

double gpu_use_share(const GpuUse *before, const GpuUse *after)
{
    if (before->clients == 0 || after->clients == 0)
        return NAN;
    double share = after->engine_count == 0 && after->region_count > 0 ? 0 : NAN;
    for (unsigned i = 0; i < after->engine_count; i++)
        share = fmax(share, engine_share(before, after, &after->engines[i]));
    return share;
}

json_t *gpu_use_json(const GpuUse *before, const GpuUse *after)
{
    json_t *engines = json_array();
    json_t *regions = json_array();
    double bytes = 0;
    for (const EngineUse *engine = after->engines; engine < after->engines + after->engine_count;
         engine++)
        json_array_append_new(
            engines,
            json_pack(
                "{so so so}", "name", json_text(engine->name), "percent",
                json_measure(before->clients ? 100 * engine_share(before, after, engine) : NAN),
                "seconds", json_measure(engine->elapsed > 0 ? NAN : engine->busy / 1e9)));
    for (const RegionUse *region = after->regions; region < after->regions + after->region_count;
         region++) {
        json_array_append_new(regions, json_pack("{so sI}", "name", json_text(region->name),
                                                 "bytes", (json_int_t)region->bytes));
        bytes += region->bytes;
    }
    return json_pack("{so so so so}", "percent", json_measure(100 * gpu_use_share(before, after)),
                     "memory_bytes",
                     after->region_count ? json_integer((json_int_t)bytes) : json_null(), "engines",
                     engines, "memory", regions);
}
