#include "diagnose/loops.h"
#include "lib/base/hash.h"

enum {
    SAMPLES = 600
};

/* Gives registers 0 and 1 at a sample; the others stand still. */
typedef void (*Program)(unsigned sample, uint64_t *values);

static void list_cycle(unsigned sample, uint64_t *values)
{
    values[0] = 0x1000 + hash_mix(1, sample) % 40 * 64;
}

static void long_list_cycle(unsigned sample, uint64_t *values)
{
    values[0] = 0x1000 + hash_mix(1, sample) % 3000 * 64;
}

static void counted_polls(unsigned sample, uint64_t *values)
{
    values[0] = sample * UINT64_C(1000000);
}

static void bounded_count(unsigned sample, uint64_t *values)
{
    counted_polls(sample, values);
    values[1] = UINT64_C(50000000000);
}

static void hashing(unsigned sample, uint64_t *values)
{
    values[0] = hash_mix(1, sample);
}

static void slow_outer_loop(unsigned sample, uint64_t *values)
{
    list_cycle(sample, values);
    values[1] = sample / 200;
}

static LoopKind examine(Program program, unsigned count)
{
    Process process = {.seconds = 1};
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(Sample));
    Thread thread = {.process = &process,
                     .samples = samples,
                     .last = {.cpu_ns = 1000000000, .registers.abi = abi_get(0)}};
    for (unsigned i = 0; i < count; i++) {
        Sample sample = {.registers.abi = abi_get(0)};
        program(i, sample.registers.value);
        g_array_append_val(samples, sample);
    }
    return loop_examine(&thread, &(Clocks){}).kind;
}

static void test_kinds(void)
{
    g_assert_cmpint(examine(list_cycle, SAMPLES), ==, LOOP_REPEATS);
    g_assert_cmpint(examine(long_list_cycle, SAMPLES), ==, LOOP_REPEATS);
    g_assert_cmpint(examine(counted_polls, SAMPLES), ==, LOOP_REPEATS);
    g_assert_cmpint(examine(bounded_count, SAMPLES), ==, LOOP_ADVANCES);
    g_assert_cmpint(examine(hashing, SAMPLES), ==, LOOP_ADVANCES);
    g_assert_cmpint(examine(slow_outer_loop, SAMPLES), ==, LOOP_ADVANCES);
    g_assert_cmpint(examine(list_cycle, 5), ==, LOOP_UNKNOWN);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/loops/kinds", test_kinds);
    return g_test_run();
}
