/* Sentences on who is missing from a hang: dead children and threads, the absent members of a
 * barrier, and the threads that a fork left behind. */
#pragma once

#include "lib/model/diagnosis.h"

/* The one that most likely is the cause, as a clause for the summary; NULL for none. */
char *phrase_absent_cause(const Diagnosis *diagnosis);
/* What to do about that; NULL for none. */
const char *advise_on_absent_cause(const Diagnosis *diagnosis);
/* An array of the other sentences. */
GPtrArray *phrase_absent_parties(const Diagnosis *diagnosis);
