/* Keeps secrets out of reports, which get attached to public bug reports. A command line is reduced
 * to an allow-list (lib/base/redact-command.h), and what it lost is then masked in all other text.
 * Everything here takes linear time. */
#pragma once

#include "lib/base/json.h"

#define REDACT_MASK "***"

/* The size of a task's name in the kernel, with its terminator. */
static constexpr size_t TASK_NAME_SIZE = 16;

/* An index of the values that were dropped. */
typedef struct Redactor Redactor;

typedef enum {
    TEXT_CODE, /* Sentences and the names of code, in which ordinary words are never masked. */
    TEXT_PATH, /* The path of a data file. */
    TEXT_LOG,
} TextKind;

Redactor *redactor_new(void);
void redactor_free(Redactor *redactor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Redactor, redactor_free)

void redactor_add_value(Redactor *redactor, const char *value);
/* Records where `title` first differs from `redacted_title`, for names that are a prefix of it. */
void redactor_add_title(Redactor *redactor, const char *title, const char *redacted_title);

/* Masks dropped values, and the parts of URLs that can hold a credential. */
char *redact_text(const Redactor *redactor, const char *text, TextKind kind);
/* Every string inside `container`, as TEXT_CODE, apart from addresses and build ids. */
void redact_json(const Redactor *redactor, json_t *container);
/* Truncates a process or thread name, in a buffer of TASK_NAME_SIZE, where a value starts. With a
 * NULL `redactor` only its form decides. Returns whether it changed. */
bool redact_task_name(const Redactor *redactor, char *name);
void redact_kernel_addresses(GString *text);
