#include "daemon/monitor/detector.h"
#include "lib/base/hash.h"
#include "lib/model/thread-state.h"

#define TICK 0.25
#define SETTLE 0.95

typedef ThreadState (*Behaviour)(unsigned tick);

static ThreadState spinning(unsigned tick)
{
    ThreadState thread = {.tid = 1,
                          .state = 'R',
                          .registers.abi = abi_get(0),
                          .timeslices = tick,
                          .cpu_ns = tick * (uint64_t)(TICK * 1e9)};
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        registers_set(&thread.registers, i, i);
    return thread;
}

static ThreadState computing(unsigned tick)
{
    ThreadState thread = spinning(tick);
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        registers_set(&thread.registers, i, hash_mix(tick << 8, i));
    return thread;
}

static ThreadState sleeping(unsigned)
{
    ThreadState thread = spinning(0);
    thread.state = 'S';
    thread.call.kind = CALL_FUTEX;
    return thread;
}

static ThreadState sleeping_here_and_there(unsigned tick)
{
    ThreadState thread = sleeping(tick);
    thread.timeslices = tick;
    thread.call.arguments[0] = 64 * tick;
    return thread;
}

/* When the thread is first suspected, within three seconds; else 0. */
static double first_suspected(Behaviour behaviour)
{
    Detector *detector = detector_new();
    double found = 0;
    for (unsigned tick = 0; found == 0 && tick * TICK < 3; tick++) {
        ThreadState thread = behaviour(tick);
        detector_update(detector,
                        g_array_append_val(g_array_new(FALSE, FALSE, sizeof(thread)), thread),
                        100 + tick * TICK);
        found =
            detector_get_candidate(detector, 100 + tick * TICK, SETTLE).signature ? tick * TICK : 0;
    }
    detector_free(detector);
    return found;
}

static void test_candidate(void)
{
    g_assert_cmpfloat(first_suspected(sleeping), ==, 1);
    g_assert_cmpfloat(first_suspected(spinning), ==, 1);
    g_assert_cmpfloat(first_suspected(computing), ==, 0);
    g_assert_cmpfloat(first_suspected(sleeping_here_and_there), ==, 0);
}

/* A process in which nothing runs is not read again. */
static void test_sleep_after_work(void)
{
    Detector *detector = detector_new();
    for (unsigned tick = 0; tick < 2; tick++) {
        ThreadState thread = sleeping(tick);
        thread.cpu_ns = spinning(tick).cpu_ns / 2;
        thread.timeslices = tick;
        detector_update(detector,
                        g_array_append_val(g_array_new(FALSE, FALSE, sizeof(thread)), thread),
                        100 + tick * TICK);
    }
    g_assert_cmpuint(detector_get_candidate(detector, 101, SETTLE).signature, ==, 0);
    detector_note_idle(detector, 101.25);
    g_assert_cmpuint(detector_get_candidate(detector, 101.25, SETTLE).signature, !=, 0);
    detector_free(detector);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/detector/suspicion", test_candidate);
    g_test_add_func("/detector/sleep-after-work", test_sleep_after_work);
    return g_test_run();
}
