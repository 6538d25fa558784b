/* What the worker accepts from the sandbox. */
#include <sys/mman.h>

#include "helpers/capture/analysis.h"
#include "helpers/capture/archiving.h"
#include "lib/base/error.h"
#include "report/bundle-members.h"
#include "report/bundle.h"

static constexpr pid_t PID = 7;

static int write_members(const char *summary, const char *name, const char *text)
{
    int fd = memfd_create("members", MFD_CLOEXEC);
    GVariantBuilder *members = members_new();
    g_autoptr(GString) first = g_string_new(summary);
    g_autoptr(GString) second = g_string_new(text);
    members_add(members, BUNDLE_SUMMARY, first);
    members_add(members, name, second);
    g_assert_true(members_write(members, fd));
    return fd;
}

static void test_members_become_an_archive(void)
{
    auto_fd int fd = write_members("{\"pid\": 7}", "gpu/card0/amdgpu_fence_info", "text\n");
    g_assert_true(archiving_make_bundle(fd, PID, nullptr, nullptr));
    g_autoptr(GString) text = bundle_read_text(fd, "gpu/card0/amdgpu_fence_info", nullptr);
    g_assert_cmpstr(text->str, ==, "text\n");
}

static void test_invalid_members_are_refused(void)
{
    static const char *const cases[][3] = {
        {"{\"pid\": 1}", BUNDLE_TEXT, "text"},    {"{\"pid\": 7}", "../outside", "text"},
        {"{\"pid\": 7}", "/etc/passwd", "text"},  {"{\"pid\": 7}", "proc/../..", "text"},
        {"{\"pid\": 7}", BUNDLE_TEXT, "\033[2J"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        auto_fd int fd = write_members(cases[i][0], cases[i][1], cases[i][2]);
        g_assert_false(archiving_make_bundle(fd, PID, nullptr, nullptr));
    }
}

static void test_an_archive_is_not_passed_on(void)
{
    auto_fd int fd = write_members("{\"pid\": 7}", BUNDLE_TEXT, "text");
    g_assert_true(archiving_make_bundle(fd, PID, nullptr, nullptr));
    g_assert_false(archiving_make_bundle(fd, PID, nullptr, nullptr));
}

static bool is_accepted(pid_t filed_under, pid_t other)
{
    Snapshot snapshot;
    snapshot_init(&snapshot);
    snapshot_add_process(&snapshot, PID);
    DiagnosisSummary summary = {.filed_under = filed_under, .other_count = 1, .others = {other}};
    g_autoptr(json_t) json = diagnosis_summary_to_json(&summary);
    auto_fd int fd = memfd_create("finding", MFD_CLOEXEC);
    g_assert_cmpint(json_dumpfd(json, fd, 0), ==, 0);
    bool is_valid = analysis_read_summary(fd, &snapshot, &summary);
    snapshot_clear(&snapshot);
    return is_valid;
}

static void test_a_summary_names_only_captured_processes(void)
{
    g_assert_true(is_accepted(PID, PID));
    g_assert_false(is_accepted(1, PID));
    g_assert_false(is_accepted(PID, 1));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/archiving/valid", test_members_become_an_archive);
    g_test_add_func("/archiving/invalid", test_invalid_members_are_refused);
    g_test_add_func("/archiving/archive", test_an_archive_is_not_passed_on);
    g_test_add_func("/finding/pids", test_a_summary_names_only_captured_processes);
    return g_test_run();
}
