/* Runs each client's HangTracker: gathers the facts for its events, and performs its actions on
 * jobs, incidents and markers. */
#pragma once

#include "daemon/incident/incidents.h"

/* To be called after each sample. */
void supervisor_advance(Daemon *daemon, MonitoredProcess *client, double now);
/* `meaning` is what the driver of one of the client's GPUs has reported. */
void supervisor_note_fault(Daemon *daemon, MonitoredProcess *client, const char *meaning,
                           bool names_client);
/* For a capture as soon as no other is running. */
void supervisor_request_capture(MonitoredProcess *client);
void supervisor_remove(MonitoredProcess *client);

/* The last capture's summary, and when that came; zeros before the first. */
const DiagnosisSummary *supervisor_get_diagnosis(const MonitoredProcess *client);
double supervisor_get_diagnosis_time(const MonitoredProcess *client);
/* NULL if the client is in none. */
const Incident *supervisor_get_incident(const MonitoredProcess *client);
/* The kind of hang that the client is known to be in, else VERDICT_NONE or VERDICT_STOPPED. */
VerdictKind supervisor_get_verdict(const MonitoredProcess *client);
