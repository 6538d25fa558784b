/* Processes as /proc shows them. Nothing here needs the process's memory map lock, and so nothing
 * can block behind a hung process, except where a comment says so. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/model/maps.h"
#include "lib/model/process-stat.h"

bool proc_parse_stat(const char *text, ProcStat *stat);
/* The name has been through proc_redact_name, since it can be the start of a process title. */
bool proc_read_stat(pid_t pid, ProcStat *stat);
/* Whether `name` is the one that exec gives a task: the start of its program's file name. */
bool proc_is_named_after_program(pid_t tid, const char *name);
/* Applies redact_task_name, unless the task is named after its program. `redactor` may be NULL. */
void proc_redact_name(pid_t tid, const Redactor *redactor, char *name);

/* The value of a "Key:\tvalue" line, as in status and fdinfo; it runs to the next newline. */
const char *proc_field(const char *text, const char *key);
uint64_t proc_field_number(const char *text, const char *key, int base);
/* The id that a task has in its own pid namespace, from its status. */
pid_t proc_inner_id(const char *status);

/* A thread through which maps, memory and descriptors can be read: the main one unless it has
 * exited. 0 if there is none. */
pid_t proc_live_thread(pid_t pid);
/* Whether this very process still runs. */
bool proc_is_alive(pid_t pid, uint64_t start_ticks);
bool proc_is_descendant(pid_t pid, pid_t ancestor);
GArray *proc_children(pid_t pid);
/* Parents first. Leaves out `except` and its own descendants. */
GArray *proc_descendants(pid_t pid, pid_t except);
/* Whether its cgroup is frozen, in either version of the freezer. */
bool proc_is_frozen(pid_t pid);
/* CPU time of all threads, at the cost of one system call. Fails once the process is gone. */
bool proc_cpu_time(pid_t pid, uint64_t *nanoseconds);

/* The one user who could ptrace the process: root if it is set-id, non-dumpable or has
 * capabilities. */
uid_t proc_owner(pid_t pid);

/* A NUL-separated file such as cmdline or environ; never NULL. These two can block. */
GStrv proc_read_strings(pid_t pid, const char *file);

char *proc_boot_id(void);
char *user_name(uid_t uid);

/* NULL with errno set on failure. It can block behind a hung process. */
Maps *maps_read(pid_t tid);
