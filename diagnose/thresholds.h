/* Every number by which diagnosis decides. lib/model/activity.h has those that capture shares. */
#pragma once

/* Rules. */

/* A thread that sleeps longer than this is not about to relieve a spinning one. */
static constexpr double MAX_RELIEF_SECONDS = 600;

/* A chain lists no more threads than this that are not linked to it. */
static constexpr unsigned MAX_NAMED_PARTIES = 4;

/* A D-Bus call with a longer timeout than this is one that its caller never means to time out. */
static constexpr double MAX_BUS_DEADLINE_SECONDS = 600;

/* Grace before saving. */

/* Longer timeouts than these are those of idle pools and monitors, not of work under way. */
static constexpr double MAX_SIBLING_DEADLINE_SECONDS = 600;
static constexpr double MAX_RELEASE_SECONDS = 30;

/* Conditions. */

/* A turn of a polling loop costs far less than this. */
static constexpr double IDLE_CPU_SHARE = 0.1;
/* The shortest naps, of about 50 us, cost less than this. */
static constexpr double NAPPING_CPU_SHARE = 0.3;

/* Loops. */

enum {
    MIN_SAMPLES = 24,
    MIN_YIELDING_SAMPLES = 8,
    YIELD_TURN_NS = 50000,
    /* Chance puts this many samples of one value in one half of a capture once in 8,000 times. */
    PHASE_SAMPLES = 14,
    SIMPLE_LOOP_VALUES = 24,
    RECURRING_STATES = 6,
};

/* Registers whose rates differ by less than this are copies of one counter. */
static constexpr double COUNTER_RATE_TOLERANCE = 0.2;
static constexpr double MAX_COUNTER_RATE = 1e10;
/* A loop that does nothing but read a flag takes well under 50 ns a turn. */
static constexpr double MIN_BARE_COUNTER_RATE = 2e7;
static constexpr double MIN_POLLING_COUNTER_RATE = 2e3;
static constexpr double REACHABLE_BOUND_SECONDS = 86400;

/* Progress in memory. */

/* A wait updates its condition variable and its mutex, which lie around the futex word. */
static constexpr int FUTEX_NEIGHBOURHOOD = 96;

/* A counter may take this many steps between the copy of its stack and the first reading. */
static constexpr unsigned MAX_EARLY_STEPS = 200;

/* GPU work. */

enum {
    /* Work is overdue once it has run this often, and now takes this many times its longest. */
    MIN_RUNS = 20,
    OVERDUE_FACTOR = 100,
    /* The agent state's clock moves only at each tick. */
    CLOCK_STEP_NS = 4000000,
    MAX_STALL_DEPTH = 2000,
};

/* Jobs. */

/* Ranks that were captured further apart than this may have been in different steps. */
static constexpr double MAX_SPREAD_SECONDS = 60;
/* One dump of a node takes less than this. */
static constexpr long SAME_DUMP_US = 10'000'000;
/* Of a deeper stack, only the two ends are compared. */
static constexpr unsigned MAX_POSITION_FRAMES = 400;

/* Critical threads. */

/* A wait is judged from this age, and saved at the next: Android's limit for an unresponsive
 * window. */
static constexpr double MIN_CRITICAL_WAIT_SECONDS = 0.9;
static constexpr double UNRESPONSIVE_SECONDS = 5;
/* A thread that has been answered, or given work, this often is not waiting for life. */
static constexpr unsigned MIN_REQUEST_COUNT = 3;
/* A frame loop has run for at least this long, with no more than the next between frames. */
static constexpr double MIN_FRAME_CYCLE_SECONDS = 1;
static constexpr double MAX_FRAME_SECONDS = 0.25;
/* A timeout up to this is taken for one turn of a retry loop even before it has expired. */
static constexpr double MAX_RETRY_SECONDS = 5.1;
/* Each thread that is judged costs a search of the graph. */
static constexpr unsigned MAX_JUDGED_WORKERS = 16;
/* A cycle has stopped when its pause is this many times the longest before. */
static constexpr double CYCLE_PAUSE_FACTOR = 10;
/* A thread was given work by another that woke or created it this soon before blocking. */
static constexpr double DELEGATION_SECONDS = 0.25;
/* Work may begin this long before the wait for it. */
static constexpr double WORK_LEAD_SECONDS = 1;
/* Two events this close may be parts of one hang. */
static constexpr double LEAD_SECONDS = 2;
/* Above this, a thread that sleeps now and then is computing, whoever for. */
static constexpr double BACKGROUND_CPU_SHARE = 0.15;
/* Housekeeping has timed out in one wait this often, and used less CPU time than this for each. */
static constexpr unsigned MIN_TICK_COUNT = 2;
static constexpr double MAX_TICK_CPU_SECONDS = 1e-3;
static constexpr double MAX_TICK_CPU_SHARE = 0.005;
/* One turn of a loop that only looks at a flag costs less than this, even in an interpreter. */
static constexpr double MAX_POLL_CPU_SECONDS = 3e-4;
/* A pause up to this is only a delay, if the mean gap until its end was under the next. */
static constexpr double MAX_DELAY_SECONDS = 3;
static constexpr double MAX_STEP_SECONDS = 0.7;
/* Ticking is steady if no pause is this many times the mean. */
static constexpr double STEADY_GAP_FACTOR = 3;
/* A dump has no later capture to confirm it, so it needs everything else to have been quiet this
 * long. */
static constexpr double MIN_QUIET_SECONDS = 10;
