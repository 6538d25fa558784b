/* A verdict in one sentence. */
#pragma once

#include "lib/model/diagnosis.h"

char *summary_format(const Diagnosis *diagnosis);
