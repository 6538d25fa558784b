/* From what the user typed to one process. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* `text` is a pid, a thread id or a name. Returns 0 on failure. */
pid_t target_resolve(const char *text, GError **error);
/* Whether `text` is this name, which the kernel may have cut short. */
bool target_names(const char *text, const char *name);
