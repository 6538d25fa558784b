#include "lib/model/authored-code.h"

#include <string.h>

#include "lib/base/each.h"
#include "lib/base/text.h"
#include "lib/model/libraries.h"

enum {
    MAX_WHOLE_NAME = 60
};

bool source_is_borrowed(const SourceFrame *source)
{
    if (source->file && strstr(source->file, "/include/c++/"))
        return true;
    /* Rust puts a bracket before the type that a trait is implemented for. */
    const char *name = source->function ? source->function + (*source->function == '<') : "";
    return text_starts_with_any(name, NAMES("std::", "__gnu_cxx::", "__gthread_",
                                            "core::", "alloc::", "boost::", "cl::", "vk::")) ||
           (source->file &&
            text_starts_with_any(source->file, NAMES("/usr/include/", "/rustc/", "library/std/",
                                                     "library/core/", "library/alloc/")));
}

const SourceFrame *location_authored_source(const CodeLocation *location)
{
    FOR_EACH_VALUE(SourceFrame, source, location->source)
        if (source->function && !source_is_borrowed(source))
            return source;
    return nullptr;
}

static bool is_scenery(const CodeLocation *location)
{
    return library_has_role(location->module, LIBRARY_SYSTEM | LIBRARY_AGENT);
}

bool location_is_authored(const CodeLocation *location)
{
    return !is_scenery(location) && !library_has_role(location->module, LIBRARY_FRAMEWORK) &&
           (location->source && location->function
                ? location_authored_source(location) != nullptr
                : !source_is_borrowed(&(SourceFrame){.function = location->function}));
}

const CodeLocation *stack_authored_location(const Stack *stack, const char *module)
{
    const CodeLocation *borrowed = nullptr;
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        const CodeLocation *location = frame->location;
        if (is_scenery(location) || (module && g_strcmp0(location->module, module) != 0))
            continue;
        if (g_strcmp0(location->function, "_start") == 0)
            break;
        if (location_is_authored(location))
            return location;
        borrowed = location;
    }
    return borrowed;
}

char *function_shortened(const char *function)
{
    if (strlen(function) <= MAX_WHOLE_NAME)
        return g_strdup(function);
    GString *out = g_string_new(nullptr);
    int depth = 0;
    for (const char *c = function; *c; c++) {
        bool follows_name = c > function && (g_ascii_isalnum(c[-1]) || c[-1] == '_');
        bool opens =
            *c == '<' && (depth > 0 || (follows_name && !g_str_has_suffix(out->str, "operator")));
        if (depth == 0)
            g_string_append_len(out, opens ? "<...>" : c, opens ? -1 : 1);
        depth += opens - (depth > 0 && *c == '>' && c[-1] != '-');
    }
    return g_string_free(out, FALSE);
}
