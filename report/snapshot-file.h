/* A snapshot file: JSON, compressed with zstd. */
#pragma once

#include "lib/model/snapshot.h"

/* Compresses the JSON in `json_fd` into `output_fd`. */
bool snapshot_file_compress(int json_fd, int output_fd, GError **error);
/* Takes plain JSON too, and gzip, xz or bzip2. `snapshot` is as for snapshot_from_json. */
bool snapshot_file_read(int fd, Snapshot *snapshot, GError **error);
