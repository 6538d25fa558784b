/* Collects the values of LD_LIBRARY_PATH that wrappers give to the command's processes. */
#pragma once

#include <sys/types.h>

/* Returns at once: the process is read in a thread, since that read can block forever. */
void search_paths_add_process(pid_t pid);
/* Gives each value that differs from our own once, to free, and then NULL. */
char *search_paths_pop(void);
