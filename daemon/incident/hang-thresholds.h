/* Every constant that decides when a client is captured and when a hang is saved. The timeouts
 * that the user can set are in lib/config. */
#pragma once

/* A thread's state makes a candidate once it has lasted this long, or a shorter timeout. */
static constexpr double SETTLE_SECONDS = 0.95;

/* A confirming capture is this long, so that it sees slow counters and short timers. */
static constexpr double MAX_WINDOW_SECONDS = 2.0;
static constexpr double MIN_WINDOW_SECONDS = 1.5;
/* A display server needs less, since its serving times cover the rest of the timeout. */
static constexpr double MAX_SERVER_WINDOW_SECONDS = 0.5;
static constexpr double MIN_SERVER_WINDOW_SECONDS = 0.25;
/* A display server that has served within this long is responsive. */
static constexpr double RESPONSIVE_SECONDS = 0.5;
/* Samples are periodic, so a deadline this close counts as reached. */
static constexpr double DEADLINE_TOLERANCE_SECONDS = 0.1;

/* While its deadline is further off than this, a suspicion is checked against each sample. */
static constexpr double DISTANT_DEADLINE_SECONDS = MAX_WINDOW_SECONDS + 1;
/* A candidate that began this long after the onset is a different wait. */
static constexpr double ONSET_TOLERANCE_SECONDS = 1;
/* The minimum interval between screenings of one suspicion. */
static constexpr double RESCREEN_SECONDS = 2;

/* A driver reports one fault in several messages, within this long. */
static constexpr double FAULT_REPEAT_SECONDS = 10;

static constexpr unsigned CLEAN_CAPTURES_TO_RECOVER = 2;
/* Each recovery at a location doubles its timeout, this many times at most. */
static constexpr unsigned MAX_BACKOFF_DOUBLINGS = 4;
/* With this many jobs running, open incidents are not rechecked: unsaved hangs come first. */
static constexpr unsigned MAX_JOBS_FOR_RECHECK = 4;

/* A client that keeps finding new states gets a burst of captures, then one each period. */
static constexpr double RECHECK_PERIOD_SECONDS = 2.0;
static constexpr int RECHECK_BURST_COUNT = 6;
/* The same for routine candidates, which a busy desktop program yields without end. */
static constexpr double ROUTINE_PERIOD_SECONDS = 50;
static constexpr int ROUTINE_BURST_COUNT = 12;
/* The interval between captures of one state doubles up to this. */
static constexpr double MAX_RECHECK_INTERVAL_SECONDS = 60;
