#include "daemon/monitor/detector.h"

#include "lib/base/each.h"
#include "lib/base/hash.h"
#include "lib/model/thread-state.h"

static constexpr double BUSY_SHARE = 0.3;
static constexpr double IDLE_SHARE = 0.1;
/* Waking this often costs more than the idle share by itself. */
static constexpr int FREQUENT_WAKEUPS_PER_SECOND = 2000;

static constexpr double RECENT_HOLD_SECONDS = 30;
static constexpr double MIN_REST_SECONDS = 0.9;
static constexpr double PAUSE_FACTOR = 8;
static constexpr double MIN_UNUSUAL_PAUSE_SECONDS = 2.5;
static constexpr double MAX_UNUSUAL_PAUSE_SECONDS = 50;

enum {
    RECENT_VALUE_COUNT = 128,
    NOVEL_REGISTERS = 2,
};

typedef enum {
    MODE_MOVING,
    MODE_ASLEEP,
    MODE_STOPPED,
    MODE_SPINNING,  /* Busy, with registers that have mostly been seen before. */
    MODE_COMPUTING, /* Busy, and apparently computing. */
} Mode;

typedef struct {
    uint32_t hashes[RECENT_VALUE_COUNT];
    unsigned next;
} RecentValues;

typedef struct {
    RecentValues values, locations;
    unsigned novelty; /* A bit for each recent reading that showed new values. */
} BusyTrack;

typedef struct {
    Mode mode;
    uint64_t key;
    uint64_t usual_key; /* Of the first wait that it returned to, or the last long one; else 0. */
    double since, ran_at;
    double longest_pause; /* Between two readings that found it to have run. */
    BusyTrack *busy;
} Track;

struct Detector {
    GArray *threads;
    GArray *tracks; /* In the same order. */
    double read_at;
    double roamed_at;
    RecentValues resting_waits; /* Those in which the main thread has paused, and then gone on. */
    double updated_at;
    bool has_runnable_thread;
    /* Long after the last update, time no longer changes the answer. */
    HangCandidate cached_candidate;
    double cached_settle; /* 0 if there is none. */
};

static void track_clear(void *track)
{
    g_free(((Track *)track)->busy);
}

Detector *detector_new(void)
{
    return g_new0(Detector, 1);
}

void detector_free(Detector *detector)
{
    g_clear_pointer(&detector->threads, g_array_unref);
    g_clear_pointer(&detector->tracks, g_array_unref);
    g_free(detector);
}

static bool has_recent_value(const RecentValues *recent, uint64_t value)
{
    uint32_t hash = (uint32_t)hash_mix(1, value);
    for (unsigned i = 0; i < RECENT_VALUE_COUNT; i++)
        if (recent->hashes[i] == hash)
            return true;
    return false;
}

/* Returns whether it is new. */
static bool add_recent_value(RecentValues *recent, uint64_t value)
{
    if (has_recent_value(recent, value))
        return false;
    recent->hashes[recent->next++ % RECENT_VALUE_COUNT] = (uint32_t)hash_mix(1, value);
    return true;
}

/* The registers are those of the thread's last tick or system call: a free sample. */
static Mode classify_busy_thread(Detector *detector, Track *track, const Registers *registers,
                                 double now)
{
    BusyTrack *busy = track->busy = track->busy ?: g_new0(BusyTrack, 1);
    unsigned novel = 0;
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (registers->known & registers->abi->callee_saved & register_bit(i))
            novel += add_recent_value(&busy->values, registers->value[i]);
    busy->novelty = (busy->novelty << 1 | (novel >= NOVEL_REGISTERS)) & 0xf;
    Mode mode = __builtin_popcount(busy->novelty) >= 3 ? MODE_COMPUTING : MODE_SPINNING;

    bool has_roamed = !registers->known ||
                      add_recent_value(&busy->locations, hash_mix(registers_sp(registers),
                                                                  registers_pc(registers) >> 6));
    if (has_roamed && mode == MODE_SPINNING && detector->roamed_at == 0)
        detector->roamed_at = now;
    return mode;
}

static void update_track(Detector *detector, Track *track, const ThreadState *before,
                         const ThreadState *after, double now)
{
    double seconds = now - detector->read_at;
    bool is_busy = thread_busy_share(before, after, seconds) >= BUSY_SHARE;
    bool wakes_frequently =
        (double)(after->timeslices - before->timeslices) > FREQUENT_WAKEUPS_PER_SECOND * seconds;
    bool is_idle = (double)(after->cpu_ns - before->cpu_ns) / 1e9 <=
                   (wakes_frequently ? BUSY_SHARE : IDLE_SHARE) * seconds;
    bool is_brief_wake_up =
        is_idle && track->mode == MODE_ASLEEP && (before->state != 'R' || wakes_frequently);
    /* Its registers then show nothing new, though it may not spin. */
    bool has_only_queued = track->mode == MODE_COMPUTING && !thread_has_run(before, after);
    Mode mode = MODE_MOVING;
    uint64_t key = 0;
    if (thread_has_run(before, after)) {
        double pause = now - track->ran_at - seconds;
        if (detector->tracks->len == 0 && track->mode == MODE_ASLEEP && pause >= MIN_REST_SECONDS)
            (void)add_recent_value(&detector->resting_waits, track->key);
        track->longest_pause = MAX(track->longest_pause, pause);
        track->ran_at = now;
    }
    /* There may be no later reading of a thread that has worked and gone back to sleep. */
    if (thread_is_asleep(after) && !is_idle)
        track->since = now;
    if (thread_is_stopped(after) || thread_is_asleep(after)) {
        mode = thread_is_stopped(after) ? MODE_STOPPED : MODE_ASLEEP;
        key = thread_wait_key(after);
    } else if (after->state == 'R' && (is_brief_wake_up || has_only_queued)) {
        return;
    } else if (after->state == 'R' && (is_busy || before == after || before->state != 'R')) {
        mode = classify_busy_thread(detector, track, &after->registers, now);
    }
    if (mode == MODE_ASLEEP && key == track->key &&
        (track->usual_key ? now - track->since >= RECENT_HOLD_SECONDS
                          : thread_has_run(before, after)))
        track->usual_key = key;
    if (mode != track->mode || key != track->key || mode == MODE_MOVING)
        track->since = now;
    track->mode = mode;
    track->key = key;
}

void detector_update(Detector *detector, GArray *threads, double now)
{
    g_autoptr(GArray) old_threads = detector->threads;
    g_autoptr(GArray) old_tracks = detector->tracks;
    g_autoptr(GHashTable) earlier = g_hash_table_new(nullptr, nullptr);
    FOR_EACH_VALUE(ThreadState, thread, old_threads)
        g_hash_table_insert(earlier, GINT_TO_POINTER(thread->tid), thread);

    detector->threads = threads;
    detector->updated_at = now;
    detector->cached_settle = 0;
    detector->has_runnable_thread = false;
    detector->tracks = g_array_sized_new(FALSE, FALSE, sizeof(Track), threads->len);
    g_array_set_clear_func(detector->tracks, track_clear);
    FOR_EACH_VALUE(ThreadState, thread, threads) {
        const ThreadState *before = g_hash_table_lookup(earlier, GINT_TO_POINTER(thread->tid));
        Track track = {.since = now, .ran_at = now};
        if (before) {
            Track *old = &g_array_index(old_tracks, Track,
                                        before - &g_array_index(old_threads, ThreadState, 0));
            track = *old;
            old->busy = nullptr;
        }
        update_track(detector, &track, before ?: thread, thread, now);
        g_array_append_val(detector->tracks, track);
        detector->has_runnable_thread = detector->has_runnable_thread || thread->state == 'R';
    }
    detector->read_at = now;
}

void detector_note_idle(Detector *detector, double now)
{
    detector->read_at = now;
}

const GArray *detector_get_threads(const Detector *detector)
{
    return detector->threads;
}

static void add_thread(HangCandidate *candidate, const ThreadState *thread, uint64_t state,
                       double since)
{
    /* A sum, so that the order of threads does not matter. */
    candidate->signature += hash_mix(hash_mix(1, (uint64_t)thread->tid), state);
    candidate->since = MAX(candidate->since, since);
}

/* A worker's pause is worth a capture only if it is far longer than any before. */
static bool is_unusually_quiet(const ThreadState *thread, const Track *track, double now)
{
    return thread->call.kind == CALL_FUTEX &&
           now - track->ran_at >= CLAMP(PAUSE_FACTOR * track->longest_pause,
                                        MIN_UNUSUAL_PAUSE_SECONDS, MAX_UNUSUAL_PAUSE_SECONDS);
}

static bool is_main_thread_suspect(const Detector *detector, double now, double settle,
                                   bool is_all_quiet)
{
    if (!detector->threads || detector->threads->len == 0)
        return false;
    const ThreadState *thread = &g_array_index(detector->threads, ThreadState, 0);
    const Track *track = &g_array_index(detector->tracks, Track, 0);
    if (track->mode == MODE_ASLEEP &&
        (thread_is_in_event_loop(thread) || has_recent_value(&detector->resting_waits, track->key)))
        return false;
    double held_seconds =
        now - (track->mode == MODE_SPINNING ? track->since : MAX(track->since, track->ran_at));
    return is_all_quiet || (track->mode != MODE_MOVING && track->mode != MODE_COMPUTING &&
                            held_seconds >= settle && held_seconds < RECENT_HOLD_SECONDS);
}

static HangCandidate compute_candidate(const Detector *detector, double now, double settle)
{
    HangCandidate all = {};   /* Counts if no thread is working. */
    HangCandidate stuck = {}; /* Counts whatever the others do. */
    uint64_t quiet_signature = 0;
    bool is_working = false;
    bool is_computing = false;
    bool is_all_quiet = true;
    for (guint i = 0; detector->threads && i < detector->threads->len; i++) {
        const ThreadState *thread = &g_array_index(detector->threads, ThreadState, i);
        const Track *track = &g_array_index(detector->tracks, Track, i);
        if (thread_has_exited(thread))
            continue;
        is_computing =
            is_computing || (track->mode == MODE_COMPUTING && now - track->since >= 4 * settle);
        if (track->mode == MODE_MOVING || track->mode == MODE_COMPUTING ||
            now - track->since < settle) {
            is_working = true;
            continue;
        }
        bool is_quiet = track->mode != MODE_SPINNING && now - track->ran_at >= settle;
        bool is_blocked = track->mode == MODE_ASLEEP &&
                          (syscall_waits_for_owner(&thread->call) || thread->state == 'D');
        /* Each wait for a lock is a new one, though it is at the same location. */
        uint64_t state = hash_mix(hash_mix(track->key, track->mode),
                                  is_quiet ? 1 + is_blocked * thread->timeslices : 0);
        double since = is_quiet ? MAX(track->since, track->ran_at) : track->since;
        add_thread(&all, thread, state, since);
        quiet_signature += is_quiet ? state : 0;
        is_all_quiet = is_all_quiet && (is_quiet || track->mode == MODE_SPINNING);
        if (is_blocked)
            all.locks += state;
        bool may_await_reply =
            i == 0 || thread->call.kind == CALL_POLL || thread->call.kind == CALL_WRITE;
        if ((is_quiet && (is_blocked || may_await_reply)) ||
            (is_blocked && thread->call.kind == CALL_FUTEX) || track->mode == MODE_SPINNING ||
            (i == 0 ? !thread_is_in_event_loop(thread) : is_unusually_quiet(thread, track, now)))
            add_thread(&stuck, thread, state, since);
    }
    all.is_routine = stuck.is_routine =
        !is_main_thread_suspect(detector, now, settle, is_all_quiet && !is_working);
    if (!is_working)
        return all;
    stuck.locks = all.locks;
    /* The owner of a lock can fall asleep anywhere, or exit. */
    if (stuck.locks)
        stuck.signature += quiet_signature;
    /* A spin could pass for computing, so that too gets a capture now and then. */
    if (!stuck.signature && is_computing)
        stuck = (HangCandidate){.signature = 1, .since = now, .is_routine = true};
    return stuck;
}

HangCandidate detector_get_candidate(Detector *detector, double now, double settle)
{
    if (detector->has_runnable_thread || now - detector->updated_at < 4 * settle)
        return compute_candidate(detector, now, settle);
    if (detector->cached_settle != settle)
        detector->cached_candidate = compute_candidate(detector, now, settle);
    detector->cached_settle = settle;
    return detector->cached_candidate;
}

HangCandidate detector_get_worker_candidate(const Detector *detector, double now, double settle)
{
    HangCandidate candidate = {.is_routine = true};
    for (guint i = 1; detector->threads && i < detector->threads->len; i++) {
        const ThreadState *thread = &g_array_index(detector->threads, ThreadState, i);
        const Track *track = &g_array_index(detector->tracks, Track, i);
        bool is_displaced = track->usual_key && track->key != track->usual_key;
        bool is_quiet = now - track->ran_at >= settle;
        bool is_in_driver = is_quiet && (thread->state == 'D' || thread->call.kind == CALL_IOCTL);
        bool is_held = track->mode == MODE_ASLEEP && (is_displaced || is_in_driver);
        if ((is_held || track->mode == MODE_SPINNING) && now - track->since >= settle)
            add_thread(&candidate, thread, hash_mix(track->key, is_in_driver), track->since);
    }
    return candidate;
}

bool detector_is_idle(const Detector *detector)
{
    return detector->threads && !detector->has_runnable_thread;
}

double detector_get_roam_time(const Detector *detector)
{
    return detector->roamed_at;
}

void detector_reset_roaming(Detector *detector)
{
    detector->roamed_at = 0;
}
