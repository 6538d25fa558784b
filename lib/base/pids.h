/* Small sets of pids, as arrays. */
#pragma once

#include <glib.h>
#include <sys/types.h>

bool pids_contain(const GArray *pids, pid_t pid);
void pids_add(GArray **pids, pid_t pid);
