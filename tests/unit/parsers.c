#include "lib/procfs/proc.h"

static void test_stat_with_a_name_like_fields(void)
{
    ProcStat stat;
    g_assert_true(
        proc_parse_stat("7 (a) R 1 (b) S 42 7 7 0 -1 64 0 0 0 0 0 0 0 0 20 0 3 0 99", &stat));
    g_assert_cmpstr(stat.name, ==, "a) R 1 (b");
    g_assert_cmpint(stat.state, ==, 'S');
    g_assert_cmpint(stat.parent, ==, 42);
    g_assert_cmpint(stat.thread_count, ==, 3);
    g_assert_cmpuint(stat.start_ticks, ==, 99);
    g_assert_true(stat.forked_without_exec);
    g_assert_false(proc_parse_stat("7 (cut", &stat));
}

static void test_inner_id(void)
{
    g_assert_cmpint(proc_inner_id("Pid:\t900\nNSpid:\t900\t17\t2\nNSpgid:\t5\n"), ==, 2);
    g_assert_cmpint(proc_inner_id("TracerPid:\t3\nPid:\t900\n"), ==, 900);
}

static void test_maps(void)
{
    g_autoptr(Maps) maps =
        maps_parse(g_strdup("1000-3000 r-xp 00002000 08:01 55   /a b/c.so (deleted)\n"
                            "3000-4000 rw-s 00000000 00:00 0 \n"));
    const Mapping *code = maps_find(maps, 0x2fff);
    g_assert_cmpstr(code->path, ==, "/a b/c.so");
    g_assert_true(code->deleted && code->executable && !code->shared);
    g_assert_cmpuint(code->offset, ==, 0x2000);
    g_assert_true(maps_find(maps, 0x3000)->shared);
    g_assert_null(maps_find(maps, 0xfff));
    g_assert_null(maps_find(maps, 0x4000));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/parsers/stat", test_stat_with_a_name_like_fields);
    g_test_add_func("/parsers/inner-id", test_inner_id);
    g_test_add_func("/parsers/maps", test_maps);
    return g_test_run();
}
