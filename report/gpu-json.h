/* The report's "gpu". */
#pragma once

#include "lib/model/snapshot.h"

json_t *driver_report(const Snapshot *snapshot, const Process *process);
