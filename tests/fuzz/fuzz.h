/* What the fuzz targets share. */
#pragma once

#include <glib.h>
#include <stdint.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name for it.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes `text`. */
static inline void assert_harmless(GString *text)
{
    g_autoptr(GString) owned = text;
    g_assert_true(g_utf8_validate(owned->str, (gssize)owned->len, nullptr));
    for (const char *c = owned->str; *c; c = g_utf8_next_char(c))
        g_assert_true(*c == '\n' || *c == '\t' || !g_unichar_iscntrl(g_utf8_get_char(c)));
}
