#include "capture/window.h"

#include "capture/changes.h"
#include "capture/driver/load.h"
#include "capture/private-peers.h"
#include "capture/sampling.h"
#include "capture/stack-copies.h"
#include "capture/target-reader.h"
#include "capture/waits/waits.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/model/activity.h"
#include "lib/procfs/proc.h"

/* Enough for a second reading of waits that nothing disturbs. */
static constexpr double GLANCE_SECONDS = 0.015;
static constexpr double SCREENING_SECONDS = 0.12;
static constexpr double DUMP_SECONDS = 0.3;

enum {
    SETTLING_TRIES = 8,
    SCREENING_READINGS = MIN_MEMORY_COPIES + 1,
};

typedef struct {
    Target *target;
    Sampling *sampling;
    Changes *changes;
    double started;
} Watch;

void window_note_reading(CaptureSession *session, Target *target, Thread *thread)
{
    const ThreadState *state = &thread->last;
    if (!thread_is_asleep(state) && !thread_is_stopped(state))
        return;
    uint64_t key = thread_wait_key(state);
    thread->was_in_event_loop = thread->was_in_event_loop || thread_is_in_event_loop(state);
    thread->has_moved = thread->has_moved || (thread->wait_key && key != thread->wait_key);
    if (!thread->wait_key) {
        thread->wait_key = key;
        wait_read(session->holders, target, state, &thread->wait);
    }
    /* A copy is void if the thread runs meanwhile, so each reading tries again until one holds. */
    if (thread->wait.timeout <= SHORT_TIMEOUT_SECONDS && !thread->has_moved &&
        !thread->earlier_stack.memory) {
        ThreadState after;
        stack_copy(target, state, &thread->earlier_stack);
        if (!target_read_thread(target, session->probes, thread->tid, &after) ||
            thread_has_run(state, &after))
            stack_clear(&thread->earlier_stack);
    }
}

static void take_reading(CaptureSession *session, Watch *watch)
{
    Process *process = watch->target->process;
    if (!target_read_threads(watch->target, session->probes))
        process->threads_changed = true;
    process->seconds = monotonic_seconds() - watch->started;
    FOR_EACH(Thread, thread, process->threads)
        window_note_reading(session, watch->target, thread);
    sampling_continue(watch->sampling);
}

static uint64_t bytes_moved(const Thread *thread)
{
    g_autofree char *io = read_file("/proc/%d/task/%d/io", thread->process->pid, thread->tid);
    return proc_field_number(io, "rchar", 10) + proc_field_number(io, "wchar", 10);
}

static void start_watch(CaptureSession *session, Watch *watch, Target *target, double length)
{
    load_read_first(&session->snapshot, target->process);
    *watch = (Watch){target, sampling_new(target, length), .started = monotonic_seconds()};
    /* Following the chain took time, and the probes have only now begun to count. */
    (void)target_read_threads(target, session->probes);
    FOR_EACH(Thread, thread, target->process->threads) {
        window_note_reading(session, target, thread);
        thread->first = thread->last;
        if (!target->process->counts_calls && thread->last.state == 'R')
            thread->bytes_moved = bytes_moved(thread);
    }
    target_read_agent_state(target);
    target->process->first_completions =
        target->process->agent_state ? target->process->agent_state->completions : 0;
    sampling_continue(watch->sampling);
}

/* A worker may spin beside a main thread that carries on. */
static bool may_have_spinner(const Process *process)
{
    FOR_EACH(Thread, thread, process->threads)
        if (!thread->wait_key && activity_is_busy(thread) && !activity_has_effects(thread))
            return true;
    return false;
}

static bool does_main_thread_suffice(const Process *process)
{
    return !may_have_spinner(process) && activity_has_effects(process_main_thread(process));
}

static bool is_plainly_serving(const Process *process)
{
    return process->connections && activity_is_serving(process_main_thread(process)) &&
           !may_have_spinner(process);
}

static bool is_plainly_working(const CaptureSession *session, const Process *process)
{
    if (does_main_thread_suffice(process))
        return true;
    FOR_EACH(Thread, thread, process->threads)
        if (activity_is_busy(thread) && activity_has_effects(thread))
            return true;
    FOR_EACH(Thread, thread, process->threads)
        if (thread->vectors == VECTORS_CHANGING ||
            (activity_is_busy(thread) &&
             session->advisor->examine_loop(thread, &session->snapshot.clocks).kind ==
                 LOOP_ADVANCES))
            return true;
    return false;
}

static bool needs_time(const CaptureSession *session, const Process *process)
{
    if (process->connections)
        return !is_plainly_serving(process) || process_grab_holder(process);
    if (session->snapshot.is_screening && does_main_thread_suffice(process))
        return false;
    bool moves = false;
    FOR_EACH(Thread, thread, process->threads) {
        moves = moves || thread_has_run(&thread->first, &thread->last) ||
                thread->last.state == 'R' || thread->last.state == 'D' ||
                (!session->snapshot.is_screening && thread->wait.timeout <= DUMP_SECONDS);
    }
    return moves;
}

/* A thread that sleeps nearly all the time should be judged by its wait. */
static void settle(CaptureSession *session, Target *target, Thread *thread)
{
    for (int i = 0; i < SETTLING_TRIES && thread->last.state == 'R' && thread->wait_key &&
                    activity_cpu_share(thread) < 0.1;
         i++) {
        sleep_seconds(200e-6 * (1 << i));
        (void)target_read_thread(target, session->probes, thread->tid, &thread->last);
        window_note_reading(session, target, thread);
    }
}

static void finish_watch(CaptureSession *session, Watch *watch)
{
    Target *target = watch->target;
    double due = monotonic_seconds() + 0.1;
    FOR_EACH(Thread, thread, target->process->threads) {
        if (monotonic_seconds() < due)
            settle(session, target, thread);
        if (!target->process->counts_calls && thread->first.state == 'R')
            thread->moved_data = bytes_moved(thread) != thread->bytes_moved;
        if (!thread_is_asleep(&thread->last))
            continue;
        if (thread->has_moved)
            wait_read(session->holders, target, &thread->last, &thread->wait);
        else
            wait_refresh(target, &thread->last, &thread->wait);
    }
    target_read_agent_state(target);
    load_read_last(&session->snapshot, target->process);
    sampling_free(watch->sampling);
    if (watch->changes)
        changes_finish(watch->changes, &session->snapshot.clocks);
}

static Clocks read_clocks(const Clocks *earlier)
{
    Clocks now = {monotonic_seconds(), (double)g_get_real_time() / G_USEC_PER_SEC,
                  (double)arch_cycle_counter(), 0};
    if (earlier)
        now.cycles_per_second =
            (now.cycles - earlier->cycles) / (now.monotonic - earlier->monotonic);
    return now;
}

static void take_readings(CaptureSession *session, GArray *watches, const Clocks *start)
{
    FOR_EACH_VALUE(Watch, watch, watches) {
        take_reading(session, watch);
        if (watch->changes)
            changes_copy_memory(watch->changes);
    }
    session->snapshot.clocks = read_clocks(start);
}

/* On a crowded machine the first samples, which say what memory to watch, can be long in coming. */
static void start_watching_memory(const CaptureSession *session, Watch *watch, int taken)
{
    const Snapshot *snapshot = &session->snapshot;
    const Process *process = watch->target->process;
    if (!watch->changes && !is_plainly_serving(process) &&
        !(snapshot->is_screening && is_plainly_working(session, process)))
        watch->changes =
            changes_start(watch->target, snapshot->is_screening, taken + 1 >= MIN_MEMORY_COPIES);
}

/* Memory may have been watched from late in the capture, and no spin is called on too little of it.
 */
static bool lacks_memory_copies(GArray *watches)
{
    FOR_EACH_VALUE(Watch, watch, watches) {
        const MemoryWatch *memory = &watch->target->process->memory;
        if (watch->changes && !memory->overflowed && memory->copy_count < MIN_MEMORY_COPIES)
            return true;
    }
    return false;
}

static void keep_watching(CaptureSession *session, GArray *watches, const Clocks *start,
                          double length)
{
    double end = start->monotonic + length;
    int reading_count = session->snapshot.is_screening ? SCREENING_READINGS : MAX_MEMORY_COPIES;
    for (int taken = 1; taken < MAX_MEMORY_COPIES; taken++) {
        if (taken >= MIN_MEMORY_COPIES && monotonic_seconds() >= end &&
            !lacks_memory_copies(watches))
            return;
        FOR_EACH_VALUE(Watch, watch, watches)
            start_watching_memory(session, watch, taken);
        sleep_seconds(MAX(end - monotonic_seconds(), 0.004) / MAX(reading_count - taken, 1));
        take_readings(session, watches, start);
    }
}

/* What a polling loop polls shows only when it wakes. */
static void await_sleeper(CaptureSession *session, GArray *watches, const Clocks *start)
{
    const Thread *sleeper = process_main_thread(session->snapshot.processes->pdata[0]);
    if (sleeper->process->is_private)
        return;
    while (session->request->task == TASK_DUMP && sleeper->process->counts_calls &&
           sleeper->wait.kind == WAIT_SLEEP && sleeper->wait.timeout <= SHORT_TIMEOUT_SECONDS &&
           (!thread_has_run(&sleeper->first, &sleeper->last) ||
            (!thread_is_asleep(&sleeper->last) && !activity_is_busy(sleeper))) &&
           monotonic_seconds() < start->monotonic + SHORT_TIMEOUT_SECONDS) {
        sleep_seconds(GLANCE_SECONDS);
        take_readings(session, watches, start);
    }
}

/* Another thread may be drawing for the main one, or only reading input. */
static bool is_busy_without_serving(const Process *process)
{
    if (!process->connections || activity_is_serving(process_main_thread(process)))
        return false;
    FOR_EACH(Thread, thread, process->threads)
        if (activity_is_busy(thread) || thread_has_run(&thread->first, &thread->last))
            return true;
    return false;
}

/* With no daemon to say how long a server has been busy, only time tells a hang from a request. */
static void await_servers(CaptureSession *session, GArray *watches, const Clocks *start)
{
    FOR_EACH_VALUE(Watch, watch, watches) {
        const Process *process = watch->target->process;
        while (session->request->task == TASK_DUMP && is_busy_without_serving(process) &&
               snapshot_get_watched_seconds(&session->snapshot, process) < LONG_REQUEST_SECONDS) {
            sleep_seconds(4 * GLANCE_SECONDS);
            take_readings(session, watches, start);
        }
    }
}

void window_watch(CaptureSession *session)
{
    Snapshot *snapshot = &session->snapshot;
    double asked = session->request->window;
    double length = MAX(asked, snapshot->is_screening ? SCREENING_SECONDS : DUMP_SECONDS);
    g_autoptr(GArray) watches =
        g_array_sized_new(FALSE, TRUE, sizeof(Watch), session->targets->len);
    FOR_EACH(Target, target, session->targets) {
        if (private_peers_is_summary(target->process))
            continue;
        Watch watch;
        start_watch(session, &watch, target, length);
        g_array_append_val(watches, watch);
    }
    bool has_private_peers = private_peers_start_watch(session);

    const Clocks start = read_clocks(nullptr);
    sleep_seconds(GLANCE_SECONDS);
    take_readings(session, watches, &start);
    bool goes_on = asked > GLANCE_SECONDS;
    FOR_EACH_VALUE(Watch, watch, watches)
        goes_on = goes_on || needs_time(session, watch->target->process);
    if (goes_on)
        keep_watching(session, watches, &start, length);
    await_sleeper(session, watches, &start);
    await_servers(session, watches, &start);
    if (has_private_peers) {
        private_peers_finish_watch(session);
        /* A cycle of waits is proven only if they were simultaneous. */
        take_readings(session, watches, &start);
    }

    FOR_EACH_VALUE(Watch, watch, watches)
        finish_watch(session, watch);
    FOR_EACH_VALUE(Watch, watch, watches) {
        const Process *process = watch->target->process;
        bool has_stopped_serving =
            process->connections && !activity_is_serving(process_main_thread(process));
        if ((!snapshot->is_screening && !is_plainly_working(session, process)) ||
            has_stopped_serving)
            sampling_check_vectors(watch->target, session->advisor, snapshot);
    }
}
