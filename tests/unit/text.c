#include "lib/base/text.h"

static void test_lines_cannot_command_a_terminal(void)
{
    g_autoptr(GString) out = g_string_new(nullptr);
    /* A right-to-left override, built apart so that this file does not hold one. */
    const char override[] = {(char)0xe2, (char)0x80, (char)0xae, 0};
    text_line(out, "%s%s", "\xc3\xa9\033[2J\nx\xff\xc2\x9b", override);
    g_assert_cmpstr(out->str, ==, "\xc3\xa9\\x1b[2J\\x0ax\\xff\\xc2\\x9b\\xe2\\x80\\xae\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, nullptr);
    g_test_add_func("/text/escapes", test_lines_cannot_command_a_terminal);
    return g_test_run();
}
