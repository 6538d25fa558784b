/* Runs a HangTracker against a recorded timeline, with the default thresholds.
 *
 * The recording stands for the process, not for the tracker: the replay takes its own samples, and
 * answers whatever capture the tracker starts, after that capture's window, with the nearest result
 * that was recorded while the process was in the same condition. */
#pragma once

#include "daemon/incident/hang-tracker.h"

typedef struct {
    double sample_phase; /* Seconds from the start to the first sample. */
    double fault_delay;  /* Unless 0, `fault` arrives this long after the process first is stuck. */
    FaultEvent fault;
    double busy_seconds; /* No worker is free for this long after the process first is stuck. */
} ReplayOptions;

/* All times are in seconds since the timeline's start. */
typedef struct {
    double duration;
    GArray *stuck_times, *recovered_times;               /* What really happened. */
    GArray *capture_times, *save_times, *recovery_times; /* What the tracker asked for. */
    double min_confirming_window; /* INFINITY if there was no such capture. */
    TrackerState final_state;
} Replay;

Replay replay_timeline(const char *name, ReplayOptions options);
void replay_clear(Replay *replay);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Replay, replay_clear)
