/* Decides from a process's successive readings whether it deserves a capture. Cheap and permissive;
 * the capture decides. It does no I/O, and takes the time as an argument. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct Detector Detector;

typedef struct {
    uint64_t signature; /* Equal while the threads stay as they are; 0 if nothing is suspect. */
    uint64_t locks;     /* The same for lock waits alone. */
    double since;
    bool is_routine; /* The main thread carries on, rests in its loop, or has long been as it is. */
} HangCandidate;

Detector *detector_new(void);
void detector_free(Detector *detector);

/* Takes `threads`, an array of ThreadState. */
void detector_update(Detector *detector, GArray *threads, double now);
/* Notes that no thread has run since the last reading. */
void detector_note_idle(Detector *detector, double now);
/* The latest reading; may be NULL. */
const GArray *detector_get_threads(const Detector *detector);
/* A thread's state counts once it has lasted `settle` seconds. */
HangCandidate detector_get_candidate(Detector *detector, double now, double settle);
/* Only of the threads, other than the main one, that spin or sleep outside their usual wait. */
HangCandidate detector_get_worker_candidate(const Detector *detector, double now, double settle);

/* When a busy thread was first seen somewhere new since the last call to forget it; else 0. */
double detector_get_roam_time(const Detector *detector);
void detector_reset_roaming(Detector *detector);
/* Whether no thread was ready to run at the last update. One that waits for a CPU uses none, and
 * may go to sleep having used next to none. */
bool detector_is_idle(const Detector *detector);
