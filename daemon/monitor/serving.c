#include "daemon/monitor/serving.h"

#include <sys/epoll.h>

#include "daemon/monitor/background.h"
#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/procfs/descriptors.h"

/* Reference-counted, since a blocked read can outlive its server. */
typedef struct GrabCheck {
    pid_t pid;
    GArray *epolls;
    double requested_at;
    uint64_t muted;
    int is_finished;
} GrabCheck;

void serving_update(Serving *serving, Tracing *tracing, const ThreadState *main, double now,
                    double timeout)
{
    bool is_first = serving->main.tid == 0;
    bool is_in_loop = thread_is_in_event_loop(main) && !thread_is_stopped(main);
    bool serves = serving->is_on_side_thread || is_in_loop ||
                  (!is_first && thread_event_loop_turns(&serving->main, main) > 0);
    serving->has_served = (serving->has_served || serves) && !serving->is_on_side_thread;
    serving->is_starting = serving->is_starting && !serves;
    /* The time that it spends stopped is not held against it. */
    if (serves || is_first || thread_is_stopped(main)) {
        serving->served_at = now;
        serving->queued_ns = main->queued_ns;
    }
    serving->main = *main;
    tracing_hold(tracing, &serving->holds_tracing,
                 !serves && !thread_is_stopped(main) && now - serving->served_at < timeout);
}

void serving_note_healthy(Serving *serving, bool is_on_side_thread, double now)
{
    serving->is_on_side_thread = is_on_side_thread;
    serving->is_starting = !serving->has_served;
    if (serving->has_served)
        serving->served_at = now;
}

/* Its calls have not been traced since it started up, so it may have served unseen. */
void serving_note_hung(Serving *serving, double onset)
{
    if (serving->is_starting) {
        serving->served_at = onset;
        serving->queued_ns = serving->main.queued_ns;
    }
    serving->is_starting = false;
}

static void clear_grab_check(void *check)
{
    g_array_unref(((GrabCheck *)check)->epolls);
}

static void release_grab_check(GrabCheck *check)
{
    g_atomic_rc_box_release_full(check, clear_grab_check);
}

static void run_grab_check(void *task)
{
    GrabCheck *check = task;
    FOR_EACH_VALUE(int, epoll, check->epolls) {
        g_autoptr(GArray) entries = epoll_entries_read(check->pid, *epoll);
        FOR_EACH_VALUE(EpollEntry, entry, entries)
            check->muted += entry->events & EPOLLIN ? 0 : hash_mix(1, (uint64_t)entry->fd);
    }
    g_atomic_int_set(&check->is_finished, true);
    release_grab_check(check);
}

void serving_collect_grab_check(Serving *serving)
{
    /* Each server occupies at most one thread. */
    static BackgroundQueue queue = {run_grab_check, .max_threads = -1};
    const GrabCheck *check = serving->running_check;
    if (check && g_atomic_int_get(&check->is_finished)) {
        if (!serving->muted)
            serving->muted_since = check->requested_at;
        serving->muted = check->muted;
        g_clear_pointer(&serving->running_check, release_grab_check);
    }
    if (!serving->running_check && serving->next_check) {
        serving->running_check = g_steal_pointer(&serving->next_check);
        background_push(&queue, g_atomic_rc_box_acquire(serving->running_check));
    }
}

void serving_check_grab(Serving *serving, pid_t pid, const GArray *epolls, double now)
{
    g_clear_pointer(&serving->next_check, release_grab_check);
    serving->next_check = g_atomic_rc_box_new(GrabCheck);
    *serving->next_check = (GrabCheck){pid, g_array_copy((GArray *)epolls), .requested_at = now};
    serving_collect_grab_check(serving);
}

void serving_cancel_grab_checks(Serving *serving)
{
    g_clear_pointer(&serving->running_check, release_grab_check);
    g_clear_pointer(&serving->next_check, release_grab_check);
}

double serving_get_starved_seconds(const Serving *serving)
{
    return (double)(serving->main.queued_ns - serving->queued_ns) / 1e9;
}
