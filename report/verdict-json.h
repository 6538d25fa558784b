/* Puts a diagnosis into words: one sentence, the chain, the evidence and what to try next. */
#pragma once

#include "lib/model/diagnosis.h"

/* The report's "verdict". */
json_t *verdict_to_json(const Diagnosis *diagnosis);
