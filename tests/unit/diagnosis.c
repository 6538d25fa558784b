/* Properties of diagnosis, on generated snapshots and on damaged recordings. */
#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <math.h>

#include "diagnose/diagnose.h"
#include "diagnose/rules/rules.h"
#include "lib/base/each.h"
#include "lib/base/error.h"
#include "lib/model/serialization/snapshot-json.h"
#include "report/report-json.h"
#include "report/snapshot-file.h"
#include "report/verdict-json.h"
#include "tests/unit/support/snapshot-generator.h"

static constexpr guint32 SEED = 1;

/* `-m thorough` runs fifty times as many. */
static int scale_count(int count)
{
    return g_test_thorough() ? 50 * count : count;
}

static void check_verdict(const Diagnosis *diagnosis)
{
    const Verdict *verdict = diagnosis->verdict;
    g_assert_nonnull(verdict->rule);
    g_assert_true(verdict_is_hang(verdict->kind) == (verdict->culprits->len > 0));
    g_assert_true((verdict->cause == CAUSE_PEER) == (verdict->behind != nullptr));
    if (verdict->cause == CAUSE_CYCLE)
        FOR_EACH(Node, node, verdict->culprits)
            g_assert_false(node->is_live);
    const DiagnosisSummary summary = diagnosis_summarize(diagnosis);
    g_assert_nonnull(snapshot_find(diagnosis->graph.snapshot, summary.filed_under));
    /* Only proof allows a kill at once. */
    g_assert_true(summary.standstill != STANDSTILL_PROVEN || verdict_get_root(verdict)->is_proven);
}

static json_t *make_report(const Snapshot *snapshot)
{
    g_autoptr(Diagnosis) diagnosis = diagnose(snapshot);
    check_verdict(diagnosis);
    g_autoptr(Redactor) redactor = redactor_new();
    json_t *report = report_of_diagnosis(diagnosis, redactor);
    g_assert_nonnull(report);
    return report;
}

static void test_generated_snapshots_reach_every_rule(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    g_autoptr(GHashTable) reached = g_hash_table_new(g_str_hash, g_str_equal);
    for (int i = 0; i < scale_count(20000); i++) {
        g_auto(Snapshot) snapshot = {};
        snapshot_generate(&snapshot, random);
        g_autoptr(Diagnosis) diagnosis = diagnose(&snapshot);
        check_verdict(diagnosis);
        json_decref(verdict_to_json(diagnosis));
        g_hash_table_add(reached, (char *)diagnosis->verdict->rule);
    }
    for (size_t i = 0; rules_get_name(i); i++)
        if (!g_hash_table_contains(reached, rules_get_name(i)))
            g_test_fail_printf("no snapshot reached the rule %s", rules_get_name(i));
}

static void test_serialization_keeps_the_report(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED + 1);
    for (int i = 0; i < scale_count(300); i++) {
        g_auto(Snapshot) original = {};
        g_auto(Snapshot) decoded = {};
        g_autoptr(GError) error = nullptr;
        snapshot_generate(&original, random);
        g_autoptr(json_t) json = snapshot_to_json(&original);
        (void)snapshot_from_json(json, &decoded, &error);
        g_assert_no_error(error);
        g_autoptr(json_t) expected = make_report(&original);
        g_autoptr(json_t) actual = make_report(&decoded);
        g_autoptr(json_t) encoded_again = snapshot_to_json(&decoded);
        g_assert_true(json_equal(expected, actual));
        g_assert_true(json_equal(json, encoded_again));
    }
}

static json_t *draw_replacement(GRand *random, const json_t *old)
{
    static const json_int_t integers[] = {0, 1, -1, 17, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    switch (g_rand_int_range(random, 0, 4)) {
    case 0:
        return json_null();
    case 1:
        return json_is_array(old)    ? json_array()
               : json_is_string(old) ? json_string("")
                                     : json_object();
    case 2:
        return json_is_real(old) ? json_real(g_rand_boolean(random) ? -1e300 : 1e300)
                                 : json_integer(json_integer_value(old) ^ 1);
    default:
        return json_integer(integers[g_rand_int_range(random, 0, G_N_ELEMENTS(integers))]);
    }
}

/* Replaces one value, found by a random walk from `container`. */
static void damage_value(GRand *random, json_t *container)
{
    size_t size = json_array_size(container) + json_object_size(container);
    size_t index = (size_t)g_rand_int_range(random, 0, (int)size);
    void *member = json_object_iter(container);
    for (size_t i = 0; member && i < index; i++)
        member = json_object_iter_next(container, member);
    json_t *child = member ? json_object_iter_value(member) : json_array_get(container, index);
    if (json_array_size(child) + json_object_size(child) > 0 && g_rand_int_range(random, 0, 6) > 0)
        damage_value(random, child);
    else if (member)
        json_object_iter_set_new(container, member, draw_replacement(random, child));
    else
        json_array_set_new(container, index, draw_replacement(random, child));
}

static json_t *choose_part(GRand *random, json_t *json)
{
    json_t *process =
        json_array_get(json_object_get(json_object_get(json, "snapshot"), "processes"), 0);
    json_t *parts[] = {json, process, json_object_get(process, "threads"),
                       json_object_get(process, "agent_state") ?: json};
    return parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))];
}

static void test_damaged_recordings_are_refused_or_diagnosed(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED + 2);
    glob_t paths;
    g_assert_cmpint(glob(REPLAY_DIRECTORY "/{*,*/*}/*.snapshot.xz", GLOB_BRACE, nullptr, &paths),
                    ==, 0);
    unsigned accepted_count = 0;
    unsigned refused_count = 0;
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        auto_fd int fd = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        g_auto(Snapshot) recorded = {};
        g_assert_true(snapshot_file_read(fd, &recorded, nullptr));
        for (int round = 0; round < scale_count(2); round++) {
            g_autoptr(json_t) encoded = snapshot_to_json(&recorded);
            /* A snapshot shares the JSON that it only passes on. */
            g_autoptr(json_t) json = json_deep_copy(encoded);
            damage_value(random, choose_part(random, json));
            g_auto(Snapshot) snapshot = {};
            g_autoptr(GError) error = nullptr;
            bool is_accepted = snapshot_from_json(json, &snapshot, &error);
            g_assert_true(is_accepted == !error);
            json_decref(is_accepted ? make_report(&snapshot) : nullptr);
            accepted_count += is_accepted;
            refused_count += !is_accepted;
        }
    }
    globfree(&paths);
    g_assert_cmpuint(MIN(accepted_count, refused_count), >, 20);
}

int main(int argc, char **argv)
{
    /* An agent's state is large and mostly unused, and a new mapping needs no clearing. */
    (void)mallopt(M_MMAP_THRESHOLD, 1 << 17);
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/diagnosis/generated", test_generated_snapshots_reach_every_rule);
    g_test_add_func("/diagnosis/serialization", test_serialization_keeps_the_report);
    g_test_add_func("/diagnosis/damaged", test_damaged_recordings_are_refused_or_diagnosed);
    return g_test_run();
}
