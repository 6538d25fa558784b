/* The locations in a program from which it made the calls that the agent recorded. */
#pragma once

#include "lib/model/snapshot.h"

/* The innermost frame of the site that is the program's own; NULL if none is. */
json_t *site_json(const Process *process, const AgentSite *site);
/* A frame as the report has it. */
json_t *frame_json(const CodeLocation *location, const SourceFrame *source);
/* An array: the calls inlined at a location, then the function that holds them. */
json_t *location_frames_json(const CodeLocation *location);
