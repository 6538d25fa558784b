/* The frame of a page, and the one way in which text gets into it. A page has no script, and its
 * policy lets it load nothing. */
#pragma once

#include <glib.h>

/* As printf, with every argument made harmless as an element's text or a quoted attribute. */
void markup_add(GString *out, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Takes `text`, which is lines as text_line makes them. Adds nothing if there are none. */
void markup_text_section(GString *out, const char *title, GString *text);

GString *markup_begin(const char *title);
GString *markup_end(GString *out);
