/* Decides which processes the requester may see. The others are private: an isolated process reads
 * them, and the worker gets only their summaries. A worker has one request, so the state is
 * global. */
#pragma once

#include "capture/session.h"

void private_peers_init(const Request *request, const CaptureAdvisor *advisor, Probes *probes);
void private_peers_clear(void);

/* Needs only the process's `stat` and `owner`. */
bool private_peers_is_private(const Process *process);
/* The same, for a process that has been read. Remembers one that has changed its owner. */
bool private_peers_recheck(const Process *process);
/* Fails if the worker may have read a process after that became private. */
bool private_peers_check_owners(GError **error);
/* Whether `process` is only a summary, which this process must not add to by reading. */
bool private_peers_is_summary(const Process *process);

/* Fills in the threads of `process`, with their waits. */
bool private_peers_open(Snapshot *snapshot, Process *process, GError **error);
void private_peers_read_connections(Process *server, bool identify);
/* Watches the capture's private processes while the worker watches the others. Returns false if
 * there are none. */
bool private_peers_start_watch(const CaptureSession *session);
/* Updates their summaries, or sets their targets' `read_failure`. */
void private_peers_finish_watch(CaptureSession *session);
