#include "lib/model/bus-call.h"

#include "lib/base/each.h"
#include "lib/model/libraries.h"

static bool is_program_code(const CodeLocation *location)
{
    return !library_has_role(location->module, LIBRARY_SYSTEM | LIBRARY_FRAMEWORK | LIBRARY_BUS);
}

bool stack_is_in_bus_call(const Stack *stack)
{
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        const CodeLocation *location = frame->location;
        /* After a tail call, only the caller's call has the function's name. */
        if (function_has_role(location->function, FUNCTION_BUS_CALL) ||
            (location->callee && function_has_role(location->callee->function, FUNCTION_BUS_CALL)))
            return true;
        if (is_program_code(location) || function_has_role(location->function, FUNCTION_FULL_LOOP))
            break;
    }
    return false;
}

/* The libraries' dispatchers have no exported names, so the order of the modules decides. */
bool stack_is_in_bus_handler(const Stack *stack)
{
    bool is_in_program = false;
    FOR_EACH_VALUE(Frame, frame, stack->frames) {
        const CodeLocation *location = frame->location;
        if (is_in_program && function_has_role(location->function, FUNCTION_EVENT_DISPATCH))
            break;
        if (is_in_program && library_has_role(location->module, LIBRARY_BUS))
            return true;
        is_in_program = is_in_program || is_program_code(location);
    }
    return false;
}
