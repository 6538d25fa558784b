/* The diagnosis of jobs, on constructed facts. */
#include "diagnose/job/diagnose-job.h"
#include "diagnose/job/position.h"
#include "lib/base/each.h"

static constexpr size_t MAX_RANKS = 4;

/* Where a rank is, in the low bits, and what its own report says. */
typedef enum {
    MISSING = 0,
    IN_BARRIER = 1,
    IN_RECEIVE = 2,
    IN_FINALIZE = 3,
    IN_LOAD = 4,
    IN_SAVE = 5,
    FUNCTION_MASK = 7,

    WORKING = 1 << 3,
    EXCHANGING = 1 << 4,
    AWAITING = 1 << 5,
    STOPPED = 1 << 6,
    SPINNING = 1 << 7,
    GPU_WAITING = 1 << 8,
} RankState;

typedef struct {
    const char *name;
    RankState ranks[MAX_RANKS];
    const char *rule;
    VerdictKind kind;
    const char *culprits; /* One digit for each rank. */
} TestCase;

static const TestCase test_cases[] = {
    {"one-exchanges",
     {IN_BARRIER, IN_RECEIVE | EXCHANGING, IN_BARRIER, IN_BARRIER},
     "ranks-advancing",
     VERDICT_NONE,
     ""},
    {"progress-precedes-missing",
     {IN_BARRIER | EXCHANGING, IN_BARRIER},
     "ranks-advancing",
     VERDICT_NONE,
     ""},
    {"missing-precedes-mismatch",
     {IN_BARRIER, MISSING, IN_RECEIVE, IN_BARRIER},
     "ranks-missing",
     VERDICT_BLOCKED,
     ""},
    {"one-is-busy",
     {IN_BARRIER, IN_BARRIER | WORKING, IN_BARRIER, IN_BARRIER},
     "ranks-in-step",
     VERDICT_NONE,
     ""},
    {"minority-call",
     {IN_BARRIER, IN_BARRIER, IN_RECEIVE | WORKING, IN_BARRIER},
     "calls-mismatched",
     VERDICT_DEADLOCK,
     "2"},
    {"majority-finalizes",
     {IN_FINALIZE, IN_BARRIER, IN_FINALIZE, IN_FINALIZE},
     "calls-mismatched",
     VERDICT_DEADLOCK,
     "023"},
    {"even-split",
     {IN_BARRIER, IN_RECEIVE, IN_BARRIER, IN_RECEIVE},
     "calls-mismatched",
     VERDICT_DEADLOCK,
     "0123"},
    {"polling-is-not-busy",
     {IN_RECEIVE | WORKING | AWAITING, IN_RECEIVE, IN_RECEIVE, IN_RECEIVE},
     "ranks-all-waiting",
     VERDICT_DEADLOCK,
     "0123"},
    {"idle-majority",
     {IN_LOAD, IN_BARRIER, IN_SAVE, IN_LOAD},
     "ranks-held-up",
     VERDICT_BLOCKED,
     "023"},
    {"stopped-in-call",
     {IN_BARRIER, IN_BARRIER | STOPPED, IN_BARRIER, IN_BARRIER},
     "ranks-held-up",
     VERDICT_BLOCKED,
     "1"},
    {"hung-beside-working",
     {IN_BARRIER, IN_LOAD | WORKING, IN_LOAD, IN_SAVE | SPINNING},
     "ranks-held-up",
     VERDICT_BLOCKED,
     "3"},
    {"gpu-wait-is-waiting",
     {IN_SAVE | GPU_WAITING, IN_LOAD, IN_LOAD, IN_LOAD},
     "ranks-held-up",
     VERDICT_BLOCKED,
     "123"},
    {"outlier-works",
     {IN_BARRIER, IN_BARRIER, IN_LOAD | WORKING, IN_BARRIER},
     "outlier-working",
     VERDICT_NONE,
     ""},
    {"idle-minority",
     {IN_LOAD, IN_LOAD, IN_LOAD, IN_SAVE},
     "minority-stalled",
     VERDICT_BLOCKED,
     "3"},
    {"spin",
     {IN_LOAD | WORKING, IN_LOAD | SPINNING, IN_LOAD, IN_LOAD},
     "ranks-hung",
     VERDICT_SPIN,
     "1"},
    {"stopped-beside-working",
     {IN_LOAD | WORKING, IN_LOAD, IN_LOAD | STOPPED, IN_LOAD},
     "ranks-hung",
     VERDICT_STOPPED,
     "2"},
    {"all-idle", {IN_LOAD, IN_LOAD, IN_LOAD, IN_LOAD}, "no-hang", VERDICT_NONE, ""},
    {"idle-beside-working",
     {IN_BARRIER, IN_SAVE, IN_LOAD | WORKING, IN_LOAD},
     "no-hang",
     VERDICT_NONE,
     ""},
};

static ProcessFacts *create_rank(int rank, RankState state)
{
    static const char *const functions[] = {
        [IN_BARRIER] = "MPI_Barrier", [IN_RECEIVE] = "MPI_Recv", [IN_FINALIZE] = "MPI_Finalize",
        [IN_LOAD] = "load",           [IN_SAVE] = "save",
    };
    const ReportFrame stack[] = {{.function = functions[state & FUNCTION_MASK]},
                                 {.function = "main"}};
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(ReportFrame));
    g_autoptr(GArray) hot_spots = g_array_new(FALSE, FALSE, sizeof(SampledFrame));
    g_array_append_vals(frames, stack, G_N_ELEMENTS(stack));
    const ThreadFacts thread = {
        .system_call = "",
        .messaging = state & EXCHANGING ? MESSAGING_MOVING
                     : state & AWAITING ? MESSAGING_AWAITED
                                        : MESSAGING_NOT_SEEN,
        .frames = frames,
        .hot_spots = hot_spots,
    };
    ProcessFacts facts = {
        .machine = g_intern_string("node0"),
        .run_id = g_intern_string("run"),
        .pid = 1000 + rank,
        .rank = rank,
        .world_size = MAX_RANKS,
        .kind = state & STOPPED       ? VERDICT_STOPPED
                : state & SPINNING    ? VERDICT_SPIN
                : state & GPU_WAITING ? VERDICT_GPU_WAIT
                                      : VERDICT_NONE,
        .is_working = state & WORKING,
    };
    (void)position_set_from_main_thread(&facts, &thread);
    return g_memdup2(&facts, sizeof(facts));
}

static void test_rule(const void *data)
{
    const TestCase *expected = data;
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(process_facts_free);
    /* In reverse, since the order of the input must not matter. */
    for (int rank = MAX_RANKS; rank-- > 0;)
        if (expected->ranks[rank] != MISSING)
            g_ptr_array_add(processes, create_rank(rank, expected->ranks[rank]));

    g_autoptr(JobDiagnosis) job = diagnose_job(processes);
    g_autoptr(GString) culprits = g_string_new(nullptr);
    FOR_EACH(ProcessFacts, culprit, job->verdict.culprits)
        g_string_append_printf(culprits, "%d", culprit->rank);
    g_assert_cmpstr(job_rule_get_name(job->verdict.rule), ==, expected->rule);
    g_assert_cmpint(job->verdict.kind, ==, expected->kind);
    g_assert_cmpint(job->verdict.certainty, ==,
                    expected->kind == VERDICT_NONE ? JOB_CERTAINTY_NONE : JOB_CERTAINTY_LIKELY);
    g_assert_cmpstr(culprits->str, ==, expected->culprits);
}

static void test_process_without_rank_is_no_job(void)
{
    g_autoptr(GPtrArray) processes = g_ptr_array_new_with_free_func(process_facts_free);
    g_ptr_array_add(processes, create_rank(NO_RANK, IN_BARRIER));
    g_assert_null(diagnose_job(processes));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(test_cases); i++) {
        g_autofree char *path = g_strconcat("/job-rules/", test_cases[i].name, nullptr);
        g_test_add_data_func(path, &test_cases[i], test_rule);
    }
    g_test_add_func("/job-rules/no-rank", test_process_without_rank_is_no_job);
    return g_test_run();
}
