#include "report/frames-json.h"

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/authored-code.h"
#include "lib/model/stacks.h"

json_t *frame_json(const CodeLocation *location, const SourceFrame *source)
{
    bool has_line = source->file && source->line > 0;
    return json_pack("{so so so so so so* so*}", "function", json_text(source->function), "module",
                     json_text(location->module ? text_basename(location->module) : nullptr),
                     "file", json_text(has_line ? source->file : nullptr), "line",
                     has_line ? json_integer(source->line) : json_null(), "address",
                     json_hex(location->address), "offset",
                     location->module ? json_hex(location->offset) : nullptr, "build_id",
                     location->build_id ? json_text(location->build_id) : nullptr);
}

json_t *location_frames_json(const CodeLocation *location)
{
    json_t *frames = json_array();
    FOR_EACH_VALUE(SourceFrame, source, location->source) {
        json_t *frame = frame_json(location, source);
        if (json_array_size(frames) + 1 < location->source->len)
            json_object_set_new(frame, "inlined", json_true());
        json_array_append_new(frames, frame);
    }
    if (!location->source)
        json_array_append_new(frames,
                              frame_json(location, &(SourceFrame){.function = location->function}));
    return frames;
}

json_t *site_json(const Process *process, const AgentSite *site)
{
    for (size_t i = 0; process->sites && i < AGENT_SITE_FRAMES; i++) {
        const CodeLocation *location =
            g_hash_table_lookup(process->sites, GSIZE_TO_POINTER(site->frames[i]));
        if (!location || location_is_plumbing(location))
            continue;
        FOR_EACH_VALUE(SourceFrame, source, location->source)
            if (!source_is_borrowed(source))
                return frame_json(location, source);
        if (!location->source && location_is_authored(location))
            return frame_json(location, &(SourceFrame){.function = location->function});
    }
    return nullptr;
}
