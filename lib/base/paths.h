/* Where hangwatch's own files are. */
#pragma once

#include <sys/types.h>

/* `hangwatch run` and its private daemon have such a channel too.
 *
 * To the daemon:
 *   may_kill           the command's pid, with --kill
 *   capture, dump      a pid, and whether a bundle is wanted or only stacks
 * From it:
 *   captured           that pid, with "bundle" or "error" and the worker's output file
 *   hang               one line on an incident, with the same
 *   kill               why the command is to be killed now
 *   location, pid      where a capture found a process's main thread
 *   log                a line for the user */

#define AGENT_LIBRARY "libhangwatch-agent.so"
/* Our other files, found from the running program in a prefix or a build tree. */
char *helper_path(const char *build_directory, const char *name);
char *daemon_path(void);
/* The one that holds the Vulkan layer's manifest, under vulkan/. */
char *data_directory(void);

/* For locks and caches that need not outlast a boot. It is made if missing. */
char *runtime_directory(void);
