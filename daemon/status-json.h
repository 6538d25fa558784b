/* The daemon's records as JSON. */
#pragma once

#include "daemon/status.h"

/* What `hangwatch status --json` prints, as one line. */
GString *status_format_json(const DaemonStatus *status);
/* For a bundle's timeline. */
json_t *history_to_json(const History *history, double now);
