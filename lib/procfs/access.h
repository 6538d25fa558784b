/* The reads that need permission to trace a process.
 *
 * Yama's ptrace_scope=1 gives that permission only to a process's ancestors. `hangwatch run` is
 * one, and its daemon and workers are not, so when the kernel refuses them they ask it, over a
 * socket that only they inherit. */
#pragma once

#include "lib/procfs/ptrace-sample.h"

#define ANCESTOR_FD_VARIABLE "HANGWATCH_ANCESTOR_FD"

/* How long to wait for the ancestor's reply. After a timeout, requests about that process fail at
 * once with ETIMEDOUT until the reply has arrived. */
void access_set_timeout(double seconds);

/* Each of these sets errno when it fails. */
int access_memory(pid_t tid);
/* The text of /proc/PID/task/TID/syscall. */
char *access_system_call(pid_t pid, pid_t tid);
/* A duplicate of one of the process's descriptors. */
int access_descriptor(pid_t pid, int fd);
bool access_ptrace_sample(pid_t tid, PtraceSampleKind kind, PtraceSample *ptrace_sample);

/* Answers such requests on other threads, for as long as the process lasts. */
void access_serve(int socket);
/* Closes the way to the ancestor. */
void access_renounce(void);
