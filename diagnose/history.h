/* What a thread's wake history says of its habits. Each gives 0, false or NULL if there is none. */
#pragma once

#include "lib/model/snapshot.h"

/* How a thread's present wait has ended before. */
typedef struct {
    unsigned count;     /* By other threads. */
    double age_seconds; /* Of the last of those; INFINITY for none. */
    unsigned timeout_count;
    double timeout_age_seconds, first_timeout_age_seconds;
} WaitEndings;

WaitEndings history_get_endings(const Thread *thread);
/* The thread that has ended its present wait most often, if all together make a cycle. */
const Waker *history_find_regular_waker(const Thread *thread);
/* A fast and even cycle that it kept up at another wait than its present one, as in a frame loop.
 */
const Waker *history_find_frame_cycle(const Thread *thread);
unsigned history_count_wake_ups(const Thread *thread);
/* Whether it has been woken from any wait but its present one. */
bool history_has_other_waits(const Thread *thread);
/* Since it was last woken from any wait. */
double history_get_running_seconds(const Thread *thread);
/* For how long it has been woken without a break. */
double history_get_steady_seconds(const Thread *thread, bool only_by_timer);
/* Whether its short sleeps all began in the last `within_seconds`, after other activity or a pause.
 */
bool history_has_started_stepping(const Thread *thread, double within_seconds);
/* The ids of the threads that have woken any other in a way that could be a request. */
GHashTable *history_list_wakers(const Snapshot *snapshot);
