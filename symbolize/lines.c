#include "symbolize/lines.h"

#include <dwarf.h>

#include "lib/base/each.h"
#include "symbolize/debug-files.h"
#include "symbolize/symbols.h"

enum {
    MAX_NESTING = 200
};

static uint64_t code_offset(const CodeLocation *location)
{
    return location->offset - location->is_return_address;
}

/* Appends the function around `offset`, then each call inlined there, outermost first. */
static bool find_scopes(Dwarf_Die *parent, uint64_t offset, GArray *scopes, int depth)
{
    Dwarf_Die child;
    for (int more = depth < MAX_NESTING ? dwarf_child(parent, &child) : 1; more == 0;
         more = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool is_block =
            tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if ((is_function || is_block) && dwarf_haspc(&child, offset) == 1) {
            if (is_function)
                g_array_append_val(scopes, child);
            (void)find_scopes(&child, offset, scopes, depth + 1);
            return true;
        }
        /* A lambda's code is described inside a type, inside the function that declares it. */
        bool may_hold_functions =
            tag == DW_TAG_namespace || tag == DW_TAG_module ||
            (scopes->len == 0 && (tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
                                  tag == DW_TAG_subprogram || is_block));
        if (may_hold_functions && find_scopes(&child, offset, scopes, depth + 1))
            return true;
    }
    return false;
}

static const char *scope_name(Dwarf_Die *scope)
{
    Dwarf_Attribute attribute;
    const char *linkage =
        dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute));
    const char *name = linkage && g_str_has_prefix(linkage, "_Z") ? linkage : dwarf_diename(scope);
    return name ? symbol_display_name(name) : nullptr;
}

static Dwarf_Word number_of(Dwarf_Die *scope, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    (void)dwarf_formudata(dwarf_attr(scope, name, &attribute), &value);
    return value;
}

static void describe(Dwarf_Die *unit, CodeLocation *location)
{
    g_autoptr(GArray) scopes = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    (void)find_scopes(unit, code_offset(location), scopes, 0);
    Dwarf_Line *line = dwarf_getsrc_die(unit, code_offset(location));
    SourceFrame frame = {.file = dwarf_linesrc(line, nullptr, nullptr)};
    (void)dwarf_lineno(line, &frame.line);
    Dwarf_Files *files = nullptr;
    (void)dwarf_getsrcfiles(unit, &files, nullptr);

    location->source = g_array_new(FALSE, FALSE, sizeof(SourceFrame));
    for (guint i = scopes->len; i > 1; i--) {
        Dwarf_Die *inlined = &g_array_index(scopes, Dwarf_Die, i - 1);
        frame.function = scope_name(inlined);
        g_array_append_val(location->source, frame);
        frame.file = dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), nullptr, nullptr);
        frame.line = (int)number_of(inlined, DW_AT_call_line);
    }
    frame.function = location->function
                         ?: scopes->len ? scope_name(&g_array_index(scopes, Dwarf_Die, 0))
                                        : nullptr;
    g_array_append_val(location->source, frame);
}

void lines_describe_locations(Module *module)
{
    bool has_frames = false;
    FOR_EACH(CodeLocation, location, module->locations)
        has_frames = has_frames || location->is_frame;
    Dwarf *dwarf = has_frames ? debug_dwarf_of(module) : nullptr;
    /* Not dwarf_addrdie: it needs .debug_aranges, which clang leaves out. */
    Dwarf_Die unit;
    for (Dwarf_CU *each = nullptr;
         dwarf && dwarf_get_units(dwarf, each, &each, nullptr, nullptr, &unit, nullptr) == 0;) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            FOR_EACH(CodeLocation, location, module->locations)
                /* The linker moves the ranges of discarded functions to 0. */
                if (location->is_frame && !location->source && start > 0 &&
                    code_offset(location) >= start && code_offset(location) < end)
                    describe(&unit, location);
    }
}
