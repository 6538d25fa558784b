#include "daemon/incident/recheck-cache.h"

/* Offers a candidate four times a second for an hour, and counts the captures allowed. */
static unsigned count_captures(bool keeps_changing, bool is_permanent)
{
    RecheckCache recheck_cache = {};
    unsigned captures = 0;
    for (unsigned tick = 0; tick < 4 * 3600; tick++) {
        double now = 100 + tick / 4.0;
        HangCandidate candidate = {.signature = keeps_changing ? tick + 1 : 1};
        if (!recheck_cache_allows_capture(&recheck_cache, &candidate, false, now))
            continue;
        recheck_cache_add(&recheck_cache, &candidate, is_permanent, now);
        captures++;
    }
    return captures;
}

static void test_pacing(void)
{
    g_assert_cmpuint(count_captures(false, true), ==, 1);
    g_assert_cmpfloat_with_epsilon(count_captures(false, false), 60, 6);
    g_assert_cmpfloat_with_epsilon(count_captures(true, true), 1800, 10);
}

static void test_a_new_lock_wait_is_not_kept_waiting(void)
{
    RecheckCache recheck_cache = {};
    for (uint64_t i = 1; i < 20; i++)
        recheck_cache_add(&recheck_cache, &(HangCandidate){.signature = i}, true, 100);
    g_assert_false(recheck_cache_allows_capture(&recheck_cache, &(HangCandidate){.signature = 50},
                                                false, 100));
    g_assert_true(recheck_cache_allows_capture(
        &recheck_cache, &(HangCandidate){.signature = 50, .locks = 1}, false, 100));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/recheck-cache/pacing", test_pacing);
    g_test_add_func("/recheck-cache/lock-waits", test_a_new_lock_wait_is_not_kept_waiting);
    return g_test_run();
}
