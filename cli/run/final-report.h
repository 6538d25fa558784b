/* Says where the command is when it is ended from outside, whether or not it was found hung. */
#pragma once

#include "cli/run/session.h"

/* Dumps every process, and prints the report that says most, with a line for each of the others. */
void final_report_print_timeout(Session *session, double timeout_seconds);
/* Every process's stacks; for one that has already exited, where it was last seen. `last_pids` is
 * an array of the pids that were alive just before. */
GString *final_report_get_stacks(Session *session, const GArray *last_pids);
