/* A tracker's input events as JSON lines, for debugging and for tests/timelines. A line has "time",
 * "pid", "event", and those of the event's members that are not zero. It leaves out the thresholds
 * and the state of incidents, which a replay supplies. */
#pragma once

#include <stdio.h>

#include "daemon/incident/hang-tracker.h"

/* Opens the file that $HANGWATCH_TIMELINE names, for appending. NULL if there is none. */
FILE *timeline_open(void);
/* Does nothing if `timeline` is NULL. */
void timeline_record_event(FILE *timeline, pid_t pid, const TrackerEvent *event, double now);
/* Returns false if `line` is not a tracker's event. */
bool timeline_parse_event(const json_t *line, TrackerEvent *event);
