/* Finds the display server that a process is a client of. */
#pragma once

#include "capture/holders.h"
#include "lib/model/snapshot.h"

/* Sets `display_pid`. */
void display_client_find_server(Holders *holders, Process *process);
