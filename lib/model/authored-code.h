/* Chooses the function by which to name a location to people. */
#pragma once

#include "lib/model/frames.h"

/* Whether a compiler copied it into the program, from a standard library or an API's wrappers. */
bool source_is_borrowed(const SourceFrame *source);
/* The innermost function there that is not borrowed. NULL if there is none, or no debug
 * information. */
const SourceFrame *location_authored_source(const CodeLocation *location);
/* Unless the location is in the system's libraries or the agent, or has only borrowed code. */
bool location_is_authored(const CodeLocation *location);
/* The innermost such location, in `module` unless that is NULL. Failing that, a borrowed one. May
 * be NULL. */
const CodeLocation *stack_authored_location(const Stack *stack, const char *module);
/* A long name loses its template arguments. */
char *function_shortened(const char *function);
