#include <math.h>
#include <pthread.h>

#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/procfs/threads.h"
#include "probes/probes.h"

static constexpr int THREAD_COUNT = 200;
static constexpr int ROUND_COUNT = 15;

typedef struct {
    pthread_barrier_t started, finished;
} Barriers;

static void *exit_soon(void *barriers)
{
    pthread_barrier_wait(&((Barriers *)barriers)->started);
    g_usleep((gulong)g_random_int_range(0, 3000));
    return nullptr;
}

static void *stay_until_finished(void *barriers)
{
    pthread_setname_np(pthread_self(), "staying");
    pthread_barrier_wait(&((Barriers *)barriers)->started);
    pthread_barrier_wait(&((Barriers *)barriers)->finished);
    return nullptr;
}

/* Returns how many threads the reading has. */
static guint check_reading(const Probes *probes)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GArray) states = probes_read_threads(probes, getpid(), &error);
    g_assert_no_error(error);
    int staying_count = 0;
    FOR_EACH_VALUE(ThreadState, state, states)
        staying_count += g_str_equal(state->name, "staying");
    g_assert_cmpint(staying_count, ==, THREAD_COUNT / 2);
    return states->len;
}

static void check_readings_during_exits(const Probes *probes)
{
    Barriers barriers;
    pthread_t threads[THREAD_COUNT];
    g_autoptr(GArray) earlier = threads_list(getpid(), nullptr);
    pthread_barrier_init(&barriers.started, nullptr, THREAD_COUNT + 1);
    pthread_barrier_init(&barriers.finished, nullptr, THREAD_COUNT / 2 + 1);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], nullptr, i % 2 ? stay_until_finished : exit_soon, &barriers);
    pthread_barrier_wait(&barriers.started);
    while (check_reading(probes) > earlier->len + THREAD_COUNT / 2)
        ;
    pthread_barrier_wait(&barriers.finished);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], nullptr);
    /* A joined thread is listed until the kernel has released it. */
    for (guint count = G_MAXUINT; count > 1;) {
        g_autoptr(GArray) tids = threads_list(getpid(), nullptr);
        count = tids->len;
    }
}

/* Root reads through BPF, and other users through /proc. */
static Probes *load_probes(void)
{
    g_autoptr(GError) error = nullptr;
    Probes *probes = geteuid() == 0 ? probes_load(PROBES_READ, &error) : nullptr;
    g_assert_no_error(error);
    return probes;
}

static void test_exits_hide_no_thread(void)
{
    g_autoptr(Probes) probes = load_probes();
    g_random_set_seed(1);
    for (int round = 0; round < ROUND_COUNT; round++) {
        check_readings_during_exits(probes);
        check_readings_during_exits(nullptr);
    }
}

static void test_a_missing_process_has_exited(void)
{
    g_autoptr(Probes) probes = load_probes();
    g_autoptr(GError) error = nullptr;
    /* Above the kernel's largest pid. */
    g_assert_null(probes_read_threads(probes, 1 << 23, &error));
    g_assert_true(error_is_exit(error));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/threads/exits", test_exits_hide_no_thread);
    g_test_add_func("/threads/missing", test_a_missing_process_has_exited);
    return g_test_run();
}
