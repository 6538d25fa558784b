#include "lib/model/authored-code.h"
#include "report/phrases.h"

static const char program[] = "/usr/bin/app";
static const char libc[] = "/usr/lib/libc.so.6";

/* Where a loop is said to be, given its stack and the frame that most samples fell in. */
static void assert_loop(CodeLocation *locations, size_t count, CodeLocation *hottest,
                        const char *expected)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(Frame));
    g_autoptr(GArray) spots = g_array_new(FALSE, FALSE, sizeof(HotSpot));
    for (size_t i = 0; i < count; i++)
        g_array_append_val(frames, ((Frame){.location = &locations[i]}));
    g_array_append_val(spots, ((HotSpot){hottest, 1}));
    g_autofree char *text = phrase_loop(&(Thread){.stack.frames = frames, .hot_spots = spots});
    g_assert_cmpstr(text, ==, expected);
}

static void test_a_loop_is_named_where_it_was_written(void)
{
    CodeLocation yield = {.module = libc, .function = "sched_yield"};
    CodeLocation load = {.module = program, .function = "std::atomic<bool>::load"};
    CodeLocation lock = {.module = program, .function = "<std::sys::Mutex>::lock_contended"};
    CodeLocation loop = {.module = program, .function = "render"};
    CodeLocation stub = {.module = program, .offset = 0x1030};
    CodeLocation start = {.module = program, .function = "_start"};
    assert_loop((CodeLocation[]){load, loop, start}, 3, &load, "render (app)");
    assert_loop((CodeLocation[]){yield, lock, loop}, 3, &yield, "render (app)");
    assert_loop((CodeLocation[]){stub, loop}, 2, &yield, "render (app)");
    assert_loop((CodeLocation[]){stub, loop}, 2, &stub, "app+0x1030");
    assert_loop((CodeLocation[]){yield, load, start}, 3, &yield, "std::atomic<bool>::load (app)");
}

#define PADDING "a_namespace_whose_name_is_long_enough_to_need_shortening::"

static void test_long_names_lose_their_template_arguments(void)
{
    static const char *const cases[][2] = {
        {"Cache<int>::get", "Cache<int>::get"},
        {PADDING "Cache<std::map<int, int> >::get<char>", PADDING "Cache<...>::get<...>"},
        {PADDING "Log<int>::operator<<", PADDING "Log<...>::operator<<"},
        {PADDING "Box<fn() -> u8>::call", PADDING "Box<...>::call"},
        {"<" PADDING "Vec<u8> as Drop>::drop", "<" PADDING "Vec<...> as Drop>::drop"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = function_shortened(cases[i][0]);
        g_assert_cmpstr(name, ==, cases[i][1]);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/names/loops", test_a_loop_is_named_where_it_was_written);
    g_test_add_func("/names/long", test_long_names_lose_their_template_arguments);
    return g_test_run();
}
