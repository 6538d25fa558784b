#include "lib/procfs/title-reader.h"

#include <string.h>

#include "lib/base/files.h"
#include "lib/base/redact-command.h"
#include "lib/procfs/proc.h"

/* Reference-counted, because its thread may be blocked for longer than its owner lives. */
struct TitleReader {
    pid_t pid;
    char comm[TASK_NAME_SIZE];
    Redactor *redactor; /* The thread's until `is_finished` is set. May be NULL. */
    bool has_thread;
    int is_finished;
};

void redactor_read_title(Redactor *redactor, pid_t tid)
{
    g_auto(GStrv) command = proc_read_strings(tid, "cmdline");
    g_autofree char *title = g_strjoinv(" ", command);
    g_autofree char *start = g_strndup(title, strcspn(title, " ") + 2 * TASK_NAME_SIZE);
    g_autofree char *executable = read_link("/proc/%d/exe", tid);
    g_strfreev(redact_command(redactor, (char *[]){start, nullptr}, executable, nullptr));
}

void redact_title_prefix(pid_t tid, const Redactor *redactor, char *name)
{
    char *delimiter = redactor ? nullptr : strpbrk(name, " :");
    if (delimiter && !proc_is_named_after_program(tid, name))
        *delimiter = '\0';
    proc_redact_name(tid, redactor, name);
}

static void clear_reader(void *reader)
{
    g_clear_pointer(&((TitleReader *)reader)->redactor, redactor_free);
}

void title_reader_free(TitleReader *reader)
{
    if (reader)
        g_atomic_rc_box_release_full(reader, clear_reader);
}

static void *read_title(void *data)
{
    TitleReader *reader = data;
    reader->redactor = redactor_new();
    redactor_read_title(reader->redactor, reader->pid);
    g_atomic_int_set(&reader->is_finished, true);
    title_reader_free(reader);
    return nullptr;
}

static TitleReader *start_reader(pid_t pid, const char *comm)
{
    TitleReader *reader = g_atomic_rc_box_new0(TitleReader);
    reader->pid = pid;
    g_strlcpy(reader->comm, comm, sizeof(reader->comm));
    if (proc_is_named_after_program(pid, comm)) {
        reader->is_finished = true;
        return reader;
    }
    g_autoptr(GThread) thread =
        g_thread_try_new("title-reader", read_title, g_atomic_rc_box_acquire(reader), nullptr);
    reader->has_thread = thread != nullptr;
    if (!thread) {
        reader->is_finished = true;
        title_reader_free(reader);
    }
    return reader;
}

bool title_reader_has_thread(const TitleReader *reader)
{
    return reader->has_thread;
}

const Redactor *title_reader_poll(TitleReader **reader, pid_t pid, const char *comm)
{
    /* At most one thread for each process can be blocked. */
    if (*reader && !g_atomic_int_get(&(*reader)->is_finished))
        return nullptr;
    if (*reader && g_str_equal((*reader)->comm, comm))
        return (*reader)->redactor;
    title_reader_free(*reader);
    *reader = start_reader(pid, comm);
    return nullptr;
}
