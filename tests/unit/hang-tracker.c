/* Replays the recordings in tests/timelines. The expected times are those of docs/verdicts.md and
 * docs/configuration.md, deliberately not the product's constants. */
#include "tests/timelines/replay.h"

/* A result must not depend on when the samples happen to fall. */
static const double sample_phases[] = {0, 0.05, 0.1, 0.15, 0.2};

/* A deadline this close counts as reached. */
static constexpr double TOLERANCE_SECONDS = 0.1;
/* A server is timed from when it was last seen serving, up to one sample before it got stuck. */
static constexpr double SERVER_TOLERANCE_SECONDS = TOLERANCE_SECONDS + 0.26;
static constexpr double STALL_SECONDS = 3;
/* What the docs allow beyond the `stall` threshold. */
static constexpr double STALL_MARGIN_SECONDS = 2;

typedef struct {
    const char *timeline;
    double threshold, promised_seconds;
    double tolerance;
} HangCase;

static const HangCase hang_cases[] = {
    {"proven-deadlock", 1, 2.5, TOLERANCE_SECONDS},
    {"spinning-xorg", 1.5, 2.5, SERVER_TOLERANCE_SECONDS},
    {"likely-deadlock", 3, 5, TOLERANCE_SECONDS},
    {"spin", 3, 5, TOLERANCE_SECONDS},
    {"grab", 3, 5, TOLERANCE_SECONDS},
    {"blocked-on-peer", 3, 5, TOLERANCE_SECONDS},
    {"long-gpu-wait", 55, 60, TOLERANCE_SECONDS},
    {"spin-on-clock", 55, 60, TOLERANCE_SECONDS},
};

typedef struct {
    const char *timeline;
    unsigned min_capture_count, max_capture_count;
} HealthyCase;

/* Each lasts about 23 s, but for Xorg's. */
static const HealthyCase healthy_cases[] = {
    /* A server that serves needs no capture, and a wait that cannot change needs one. */
    {"healthy-loaded-xorg", 0, 0},
    {"healthy-awaiting-input", 1, 1},
    {"healthy-sleeping-holder", 1, 1},
    /* A state that can change unseen is rechecked after 2, 4 and 8 s. */
    {"healthy-spinning-helper", 3, 5},
    /* The same, but each screening finds a spin, which a confirming capture clears. */
    {"healthy-vector-loop", 6, 10},
    /* These keep finding new states, and get at most one capture in 2 s. */
    {"healthy-frame-limiter", 3, 11},
    {"healthy-lock-cycle", 3, 11},
};

static double get_time(const GArray *times, unsigned index)
{
    g_assert_cmpuint(index, <, times->len);
    return g_array_index(times, double, index);
}

/* From when the process got stuck until the tracker asked for the bundle. */
static double get_detection_seconds(const Replay *replay, unsigned index)
{
    double seconds = get_time(replay->save_times, index) - get_time(replay->stuck_times, index);
    g_test_message("hang %u: saved after %.2f s; %u captures in all", index, seconds,
                   replay->capture_times->len);
    return seconds;
}

static void test_hang_is_saved_once_and_in_time(const void *data)
{
    const HangCase *hang = data;
    for (size_t i = 0; i < G_N_ELEMENTS(sample_phases); i++) {
        g_auto(Replay) replay =
            replay_timeline(hang->timeline, (ReplayOptions){.sample_phase = sample_phases[i]});
        double seconds = get_detection_seconds(&replay, 0);
        g_assert_cmpfloat(seconds, >=, hang->threshold - hang->tolerance);
        g_assert_cmpfloat(seconds, <=, hang->promised_seconds);
        g_assert_cmpuint(replay.save_times->len, ==, 1);
        g_assert_cmpint(replay.final_state, ==, TRACKER_HUNG);
    }
}

static void test_healthy_process_is_never_saved(const void *data)
{
    const HealthyCase *healthy = data;
    for (size_t i = 0; i < G_N_ELEMENTS(sample_phases); i++) {
        g_auto(Replay) replay =
            replay_timeline(healthy->timeline, (ReplayOptions){.sample_phase = sample_phases[i]});
        g_test_message("%u captures in %.0f s", replay.capture_times->len, replay.duration);
        g_assert_cmpuint(replay.save_times->len, ==, 0);
        /* The recorded results would not hold for a window too short to see slow progress. */
        g_assert_cmpfloat(replay.min_confirming_window, >=, 1.5);
        g_assert_cmpuint(replay.capture_times->len, >=, healthy->min_capture_count);
        g_assert_cmpuint(replay.capture_times->len, <=, healthy->max_capture_count);
    }
}

static void test_each_recovery_doubles_the_threshold(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sample_phases); i++) {
        g_auto(Replay) replay =
            replay_timeline("recurring", (ReplayOptions){.sample_phase = sample_phases[i]});
        g_assert_cmpuint(replay.stuck_times->len, ==, 3);
        g_assert_cmpuint(replay.save_times->len, ==, 3);
        g_assert_cmpuint(replay.recovery_times->len, ==, 3);
        for (unsigned hang = 0; hang < 3; hang++) {
            double threshold = STALL_SECONDS * (1U << hang);
            double seconds = get_detection_seconds(&replay, hang);
            g_assert_cmpfloat(seconds, >=, threshold - TOLERANCE_SECONDS);
            g_assert_cmpfloat(seconds, <=, threshold + STALL_MARGIN_SECONDS);
            g_assert_cmpfloat(get_time(replay.recovery_times, hang), >,
                              get_time(replay.recovered_times, hang));
        }
        g_assert_cmpint(replay.final_state, ==, TRACKER_HEALTHY);
    }
}

static void test_fault_that_names_the_client_is_saved_at_once(void)
{
    ReplayOptions options = {.fault_delay = 10, .fault = {"a job timed out", .names_client = true}};
    g_auto(Replay) replay = replay_timeline("long-gpu-wait", options);
    g_assert_cmpfloat_with_epsilon(get_detection_seconds(&replay, 0), 10.5, 0.5);
    g_assert_cmpuint(replay.save_times->len, ==, 1);
}

static void test_fault_of_the_device_brings_the_next_capture_forward(void)
{
    ReplayOptions options = {.fault_delay = 10, .fault = {.meaning = "a job timed out"}};
    g_auto(Replay) replay = replay_timeline("long-gpu-wait", options);
    double fault_time = get_time(replay.stuck_times, 0) + options.fault_delay;
    unsigned index = 0;
    while (get_time(replay.capture_times, index) < fault_time)
        index++;
    g_assert_cmpfloat(get_time(replay.capture_times, index) - fault_time, <=, 0.25);
}

static void test_capture_is_retried_until_a_worker_is_free(void)
{
    g_auto(Replay) replay = replay_timeline("proven-deadlock", (ReplayOptions){.busy_seconds = 3});
    g_assert_cmpfloat_with_epsilon(get_detection_seconds(&replay, 0), 3.5, 0.5);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(hang_cases); i++) {
        g_autofree char *path = g_strconcat("/hang-tracker/", hang_cases[i].timeline, nullptr);
        g_test_add_data_func(path, &hang_cases[i], test_hang_is_saved_once_and_in_time);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(healthy_cases); i++) {
        g_autofree char *path = g_strconcat("/hang-tracker/", healthy_cases[i].timeline, nullptr);
        g_test_add_data_func(path, &healthy_cases[i], test_healthy_process_is_never_saved);
    }
    g_test_add_func("/hang-tracker/backoff", test_each_recovery_doubles_the_threshold);
    g_test_add_func("/hang-tracker/client-fault",
                    test_fault_that_names_the_client_is_saved_at_once);
    g_test_add_func("/hang-tracker/device-fault",
                    test_fault_of_the_device_brings_the_next_capture_forward);
    g_test_add_func("/hang-tracker/no-free-worker", test_capture_is_retried_until_a_worker_is_free);
    return g_test_run();
}
