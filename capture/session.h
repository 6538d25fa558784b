/* One capture at a process and at those it waits on: the part of a capture that needs privileges.
 */
#pragma once

#include "capture/advisor.h"
#include "capture/holders.h"
#include "lib/ipc/request.h"
#include "lib/procfs/target.h"
#include "probes/probes.h"

typedef struct {
    const Request *request;
    const CaptureAdvisor *advisor;
    Probes *probes; /* May be NULL. */
    Snapshot snapshot;
    GPtrArray *targets; /* In the order of the snapshot's processes. */
    Holders *holders;
    GArray *unreadable_pids; /* May be NULL. */
} CaptureSession;

void session_init(CaptureSession *session, const Request *request, const CaptureAdvisor *advisor,
                  Probes *probes);
void session_clear(CaptureSession *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CaptureSession, session_clear)

/* Only copies stacks. */
bool session_capture_stacks(CaptureSession *session, GError **error);
/* Watches for long enough to judge, and follows the wait chain. */
bool session_capture_all(CaptureSession *session, GError **error);
bool session_may_inspect(const CaptureSession *session, pid_t pid);

/* Steps of session_capture_all, which the isolated reader of private processes takes too. */
Target *session_add_target(CaptureSession *session, pid_t pid, GError **error);
void session_start_counting(CaptureSession *session, Process *process);
void session_read_waits(CaptureSession *session, Target *target);
