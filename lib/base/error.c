#include "lib/base/error.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/text.h"

#define HANGWATCH_ERROR g_quark_from_static_string("hangwatch")

/* Other codes are errno values. */
static constexpr int CODE_EXITED = -1;

bool fail(GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(HANGWATCH_ERROR, 0, format, args));
    va_end(args);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int code = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    g_set_error(error, HANGWATCH_ERROR, code, "%s: %s", what, g_strerror(code));
    return false;
}

bool fail_with(GError **error, GError **cause)
{
    g_propagate_error(error, g_steal_pointer(cause));
    return false;
}

bool fail_exited(GError **error, pid_t pid)
{
    g_set_error(error, HANGWATCH_ERROR, CODE_EXITED, "pid %d has exited", pid);
    return false;
}

bool fail_for_task(GError **error, pid_t pid, const char *call)
{
    return errno == ENOENT || errno == ESRCH ? fail_exited(error, pid)
                                             : fail_errno(error, "%s for pid %d failed", call, pid);
}

bool error_is_exit(const GError *error)
{
    return g_error_matches(error, HANGWATCH_ERROR, CODE_EXITED);
}

void complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_autoptr(GString) line = g_string_new(nullptr);
    text_line(line, "%s: %s", program_invocation_short_name, message);
    (void)fputs(line->str, stderr);
}
