#include "report/text/frame-text.h"

#include <inttypes.h>

#include "lib/base/text.h"

ReportFrame frame_from_json(const json_t *json)
{
    const json_t *line = json_object_get(json, "line");
    return (ReportFrame){
        .function = json_get_text(json, "function", nullptr),
        .module = json_get_text(json, "module", nullptr),
        .file = json_get_text(json, "file", nullptr),
        .address = json_get_text(json, "address", nullptr),
        .offset = json_get_text(json, "offset", nullptr),
        .signal = json_get_text(json, "signal", nullptr),
        .line = json_integer_value(line),
        .has_line = json_is_integer(line),
        .is_python = json_get_bool(json, "python"),
        .is_plumbing = json_get_bool(json, "plumbing"),
        .is_inlined = json_get_bool(json, "inlined"),
        .is_guessed = json_get_bool(json, "guessed"),
    };
}

static char *format_module_offset(const ReportFrame *frame)
{
    return g_strdup_printf("%s+%s", frame->module ?: "?", frame->offset ?: "?");
}

static char *format_site(const ReportFrame *frame)
{
    if (!frame->function)
        return format_module_offset(frame);
    if (!frame->file)
        return g_strdup_printf("%s (%s)", frame->function, frame->module ?: "?");
    return g_strdup_printf("%s at %s:%" PRId64, frame->function, text_basename(frame->file),
                           frame->line);
}

static char *format_position(const ReportFrame *frame)
{
    const char *name = frame->function ?: "??";
    const char *location = frame->file ?: frame->module;
    if (frame->file && frame->line)
        return g_strdup_printf("%s (%s:%" PRId64 ")", name, frame->file, frame->line);
    if (!location)
        return g_strdup(name);
    return g_strdup_printf("%s (%s%s%s)", name, location, frame->offset ? "+" : "",
                           frame->offset ?: "");
}

static char *format_stack_name(const ReportFrame *frame)
{
    if (frame->signal)
        return g_strdup_printf("<handler called for %s>", frame->signal);
    return g_strconcat(frame->function ?: "??", frame->is_inlined ? " (inlined)" : "", nullptr);
}

static char *format_stack_location(const ReportFrame *frame)
{
    if (!frame->file)
        return frame->module ? format_module_offset(frame) : g_strdup(frame->address ?: "");
    if (!frame->module)
        return g_strdup_printf("%s:%" PRId64, frame->file, frame->line);
    return g_strdup_printf("%s  %s:%" PRId64, frame->module, text_basename(frame->file),
                           frame->line);
}

char *frame_format(const ReportFrame *frame, FrameStyle style)
{
    const char *origin = frame->module ?: frame->file ?: "generated code";
    switch (style) {
    case FRAME_STYLE_SITE:
        return format_site(frame);
    case FRAME_STYLE_POSITION:
        return format_position(frame);
    case FRAME_STYLE_CALLEE:
        return g_strdup(frame->function ?: frame->module ?: "??");
    case FRAME_STYLE_STACK_NAME:
        return format_stack_name(frame);
    case FRAME_STYLE_STACK_LOCATION:
        return format_stack_location(frame);
    case FRAME_STYLE_HOT_SPOT:
        return g_strdup(frame->function) ?: format_stack_location(frame);
    case FRAME_STYLE_FLAME_NAME:
        return g_strdup(frame->function) ?: g_strconcat("?? in ", origin, nullptr);
    case FRAME_STYLE_FLAME_MODULE:
        return g_strdup(origin);
    }
    g_assert_not_reached();
}

char *frame_format_json(const json_t *json, FrameStyle style)
{
    const ReportFrame frame = frame_from_json(json);
    return frame_format(&frame, style);
}
