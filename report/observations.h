/* The sentences that back a verdict up. Each states something that the capture saw. */
#pragma once

#include "lib/model/diagnosis.h"

/* Appends them to a JSON array. */
void observations_add(json_t *sentences, const Diagnosis *diagnosis);
/* A preloaded library that is on a culprit's stack; NULL if none is. */
const char *observations_injected_tool(const Verdict *verdict);
