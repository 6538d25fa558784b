/* Turns a capture into what was asked for, without privileges. The result replaces what is in the
 * worker's output file. */
#pragma once

#include "capture/session.h"

typedef enum {
    PRODUCT_STACKS,
    PRODUCT_SUMMARY,
    PRODUCT_BUNDLE,
} Product;

typedef enum {
    ANALYSIS_DONE,
    ANALYSIS_DONE_BY_GUESSING, /* Stacks that all the registers would have made surer. */
    ANALYSIS_FAILED,
} Analysis;

/* With PRODUCT_BUNDLE, the snapshot is written to `snapshot_fd` unless that is -1. */
Analysis analyse(CaptureSession *session, Product product, int snapshot_fd, GError **error);
/* False unless `fd` holds a summary that names only processes of `snapshot`, since the daemon
 * watches, and may kill, those that it names. */
bool analysis_read_summary(int fd, const Snapshot *snapshot, DiagnosisSummary *summary);
