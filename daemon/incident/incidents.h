/* One incident makes one bundle, however many clients run into it. */
#pragma once

#include "daemon/daemon.h"

typedef struct {
    Daemon *daemon;
    pid_t pid; /* That it is filed under. */
    ProcStat stat;
    DiagnosisSummary diagnosis;
    char *bundle;       /* NULL until it is saved. */
    json_t *summary;    /* The bundle's; may be NULL. */
    double reported_at; /* When it was saved, or first failed to be; else 0. */
    unsigned client_count;
    bool is_being_saved;
} Incident;

/* The one under the same process, in the same wedged driver, or of a forked sibling at the same
 * location. `excluded` may be NULL. */
Incident *incident_find(const Daemon *daemon, const DiagnosisSummary *diagnosis,
                        const Incident *excluded);
/* Finds or opens the incident, and counts one more client in it. */
Incident *incident_join(Daemon *daemon, const DiagnosisSummary *diagnosis);
/* The last client to leave closes it. */
void incident_leave(Incident *incident, bool has_recovered);
/* While one client saves it, the others only join it. */
void incident_set_saving(Incident *incident, bool is_being_saved);
/* Logs it, counts it and tells the bus. */
void incident_report_saved(Incident *incident, const char *bundle, int copy_fd);
/* Reports it without a bundle, once. `output_fd` may hold one that could not be stored. */
void incident_report_unsaved(Incident *incident, const char *error, int output_fd);
/* For one that an earlier daemon saved. */
void incident_resume(Incident *incident, const json_t *marker);

/* How many saved hangs have recovered at this location. */
unsigned incident_count_recoveries(const Daemon *daemon, uint64_t location_hash);
