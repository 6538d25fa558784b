/* A cache of user names. NSS may query a network service, so lookups run in the background. */
#pragma once

#include <sys/types.h>

/* The name of the real user of `pid`, or the decimal uid until the lookup has finished. */
char *user_names_get(pid_t pid);
void user_names_prefetch(pid_t pid);
/* Waits for pending lookups. Not for the event loop. */
void user_names_drain(double timeout_seconds);
