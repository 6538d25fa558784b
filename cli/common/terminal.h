/* What only a terminal gets: colour, a pager, and word of progress. */
#pragma once

#include <glib.h>

/* Colours a report or a table, by what its lines begin with, if standard output takes colour. */
void terminal_colour(GString *text);
/* Returns false, having shown nothing, unless the text needed a pager and has been through one. */
bool terminal_page(const GString *text);

/* One line on standard error, which the next replaces. Nothing shows in a command's first half
 * second. Safe on any thread. */
void progress_show(const char *format, ...) G_GNUC_PRINTF(1, 2);
void progress_start(void);
void progress_clear(void);
