/* The sandbox hands over a bundle's members, and the worker makes the archive. So no process that
 * reads a new bundle, as root or not, parses an archive that the sandbox could have shaped. */
#pragma once

#include "capture/core.h"

/* In the worker: replaces the members in `fd` by the bundle of process `pid`. `core` may be NULL.
 */
bool archiving_make_bundle(int fd, pid_t pid, const Core *core, GError **error);
