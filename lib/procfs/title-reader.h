/* Checks a process's name against its title, for callers that must not block. The title is read on
 * a thread, and only if the name could hold an argument. */
#pragma once

#include <sys/types.h>

#include "lib/base/redact.h"

typedef struct TitleReader TitleReader;

/* `*reader` starts as NULL, and is replaced when `comm`, the kernel's name for the process,
 * changes. Returns NULL until the title has been read, or if there is no need to read it. */
const Redactor *title_reader_poll(TitleReader **reader, pid_t pid, const char *comm);
/* Whether a later title_reader_poll can return a Redactor. */
bool title_reader_has_thread(const TitleReader *reader);
void title_reader_free(TitleReader *reader);

/* Adds the start of a task's title, which is all that its name can hold. It can block. */
void redactor_read_title(Redactor *redactor, pid_t tid);
/* Applies proc_redact_name to a name that may be the start of the title. Without `redactor`, later
 * words cannot be told from arguments, and are dropped. */
void redact_title_prefix(pid_t tid, const Redactor *redactor, char *name);
