/* What to try next. */
#pragma once

#include "lib/model/diagnosis.h"

/* NULL if there is nothing to advise. */
char *advice_format(const Diagnosis *diagnosis);
