#include <string.h>

#include "lib/base/error.h"
#include "lib/config/config.h"

static Config *load(const char *text, GError **error)
{
    g_autofree char *path = nullptr;
    auto_fd int fd = g_file_open_tmp(nullptr, &path, nullptr);
    g_assert_true(g_file_set_contents(path, text, -1, nullptr));
    Config *config = config_load(path, error);
    unlink(path);
    return config;
}

static void test_spellings_agree(void)
{
    static const char *const texts[] = {
        "[thresholds]\nlong-wait=90\n[store]\nmax-size=2048K\n",
        "\xef\xbb\xbf[Thresholds]\r\n\r\n  Long_Wait = 1.5 min ; why\r\n[ store ]\r\nmax-size = 2 "
        "MB",
        "# note\r[thresholds]  \rlong-wait\t=\t90000ms\r[STORE]\rMAX-SIZE=2m\r",
        "# Åsa's\n[thresholds]\nlong-wait\u00a0=\u00a090\n[store]\nmax-size=2m\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = nullptr;
        g_autoptr(Config) config = load(texts[i], &error);
        g_assert_no_error(error);
        g_assert_cmpfloat(config->thresholds.timeouts[TIMEOUT_CLASS_LONG_WAIT], ==, 90);
        g_assert_cmpfloat(config->store.max_bytes, ==, 2 << 20);
    }
}

static void test_programs_start_from_the_general_thresholds(void)
{
    g_autoptr(Config) config = load(
        "[program /opt/a-rather-long-program-name]\nstall=9\n[thresholds]\ndeadlock=7\n", nullptr);
    const Thresholds *own = config_thresholds(config, "a-rather-long-p");
    g_assert_cmpfloat(own->timeouts[TIMEOUT_CLASS_STALL], ==, 9);
    g_assert_cmpfloat(own->timeouts[TIMEOUT_CLASS_DEADLOCK], ==, 7);
    g_assert_cmpfloat(config_thresholds(config, "other")->timeouts[TIMEOUT_CLASS_STALL], ==, 3);
}

static void test_program_names_match(void)
{
    static const struct {
        const char *names, *matched, *unmatched;
    } cases[] = {
        {"\"x\"", "x", "xy"},
        {"'x'", "X", "y"},
        {"\u201cx\u201d", "x", "y"},
        {"x*", "Xorg", "ax"},
        {"\"python3.?\"", "python3.9", "python3.11"},
        {"*worker*", "a-worker-7", "work"},
        {"a, b", "a", "a, b"},
        {"a,b", "b", "c"},
        {" \"a, b\" , 'c d',/usr/bin/e*", "a, b", "a"},
        {" \"a, b\" , 'c d',/usr/bin/e*", "emacs", "c"},
        {"Web Content", "Web Content", "Web"},
        {"\"a|b\"", "a|b", "a"},
        {"\"a-rather-long-program-name\"", "a-rather-long-p", "a-rather-long-"},
        {"a-rather-long-program*", "a-rather-long-p", "a-rather-long-q"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *text = g_strdup_printf("[program %s]\nignore = yes\n", cases[i].names);
        g_autoptr(Config) config = load(text, &error);
        g_assert_no_error(error);
        g_assert_true(config_thresholds(config, cases[i].matched)->ignore);
        g_assert_false(config_thresholds(config, cases[i].unmatched)->ignore);
    }
}

static void test_matching_sections_combine(void)
{
    g_autoptr(Config) config = load("[program xorg]\nstall=9\n[program *]\nstall=4\ndeadlock=4\n"
                                    "[program x*]\nstall=5\ndeadlock=5\nignore=yes\n",
                                    nullptr);
    const Thresholds *exact = config_thresholds(config, "Xorg");
    g_assert_cmpfloat(config_thresholds(config, "xterm")->timeouts[TIMEOUT_CLASS_STALL], ==, 5);
    g_assert_cmpfloat(config_thresholds(config, "other")->timeouts[TIMEOUT_CLASS_STALL], ==, 4);
    g_assert_cmpfloat(exact->timeouts[TIMEOUT_CLASS_STALL], ==, 9);
    g_assert_cmpfloat(exact->timeouts[TIMEOUT_CLASS_DEADLOCK], ==, 5);
    g_assert_true(exact->ignore);
}

static void test_unmatchable_names_are_refused(void)
{
    static const char *const lists[] = {
        "\"\"",    "\"x",      "a,",     "a,,b", "\"a\" \"b\"", "a \"b\"",
        "a|b",     "{a,b}",    "^x.*$",  "a; b", "!x",          "= x",
        "/opt/x/", "/opt/x/*", "x[0-9]", "*",    "a, ?*",       "*-a-rather-long-name",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *text = g_strdup_printf("[program %s]\nkill = yes\n", lists[i]);
        g_assert_null(load(text, &error));
        g_assert_nonnull(strstr(error->message, lists[i]));
    }
}

static void test_bad_values_are_named(void)
{
    static const char *const values[] = {"", "-1", "0", "nan", "inf", "3 parsecs", "1,5"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *text = g_strconcat("[thresholds]\nstall=", values[i], nullptr);
        g_assert_null(load(text, &error));
        g_assert_nonnull(strstr(error->message, "[thresholds] stall"));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/config/spellings", test_spellings_agree);
    g_test_add_func("/config/programs", test_programs_start_from_the_general_thresholds);
    g_test_add_func("/config/program-names", test_program_names_match);
    g_test_add_func("/config/combined-sections", test_matching_sections_combine);
    g_test_add_func("/config/unmatchable-names", test_unmatchable_names_are_refused);
    g_test_add_func("/config/bad-values", test_bad_values_are_named);
    return g_test_run();
}
