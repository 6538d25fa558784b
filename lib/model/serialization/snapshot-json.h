/* A Snapshot as JSON. docs/replay.md describes the format. */
#pragma once

#include "lib/model/snapshot.h"

json_t *snapshot_to_json(const Snapshot *snapshot);
/* `json` is not trusted. `snapshot` must be zeroed, and must be cleared after a failure too. */
[[nodiscard]] bool snapshot_from_json(const json_t *json, Snapshot *snapshot, GError **error);
