/* The report's "threads". */
#pragma once

#include "lib/model/wait-graph.h"

/* `graph` may be NULL; it adds registers and rates. */
json_t *report_threads(const Process *process, const Graph *graph, const Redactor *redactor);
