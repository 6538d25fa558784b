#include "cli/common/terminal.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

static constexpr double QUIET_SECONDS = 0.5;
static constexpr double REDRAW_SECONDS = 0.1;
#define HANGS "deadlock|spin|blocked|gpu-wait|kernel-wait|unresponsive"

static bool is_capable(int fd)
{
    return isatty(fd) && !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb");
}

void terminal_colour(GString *text)
{
    static const char *const styles[][2] = {
        {"\\A.*: (?:" HANGS "), \\w+$|(?<= )(?:" HANGS ")(?=  )|<- odd$|^  broken(?= )", "1;31"},
        {"\\A.*: no hang found$|^  ok(?=  )", "32"},
        {"\\A.*: stopped$|^Not (?:collected|merged)$|^  note(?=  )", "33"},
        {"^(?:Thread \\d+|\\d+ threads) \".*|^ *(?:PID|TID|TIME) .*|^GPU$|^  Next:|^Bundle:", "1"},
    };
    if (!is_capable(STDOUT_FILENO) || *(g_getenv("NO_COLOR") ?: ""))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++) {
        g_autoptr(GRegex) pattern =
            g_regex_new(styles[i][0], G_REGEX_RAW | G_REGEX_MULTILINE, 0, nullptr);
        g_autofree char *styled = g_strdup_printf("\033[%sm\\0\033[0m", styles[i][1]);
        g_autofree char *result = g_regex_replace(pattern, text->str, -1, 0, styled, 0, nullptr);
        g_string_assign(text, result ?: text->str);
    }
}

static bool fits_window(const char *text)
{
    struct winsize window = {};
    (void)ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    for (unsigned row = 0; text && row < window.ws_row; row++)
        text = *text ? strchr(text + 1, '\n') : nullptr;
    return !text || window.ws_row == 0;
}

/* Under sudo, a pager that can run commands would hand over root. */
static const char *choose_pager(void)
{
    (void)setenv("LESS", "FRX", false);
    if (!g_getenv("SUDO_UID"))
        return g_getenv("HANGWATCH_PAGER") ?: g_getenv("PAGER") ?: "less";
    (void)setenv("LESSSECURE", "1", true);
    return "less";
}

bool terminal_page(const GString *text)
{
    g_auto(GStrv) words = nullptr;
    GPid pager;
    int input;
    if (!is_capable(STDOUT_FILENO) || fits_window(text->str) ||
        !g_shell_parse_argv(choose_pager(), nullptr, &words, nullptr) ||
        !g_spawn_async_with_pipes(nullptr, words, nullptr,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, nullptr, nullptr,
                                  &pager, &input, nullptr, nullptr, nullptr))
        return false;
    /* The pager may quit early, and Ctrl-C is for it. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGINT, SIG_IGN);
    ssize_t written = 0;
    for (size_t done = 0; done < text->len && written >= 0; done += (size_t)written)
        written = write(input, text->str + done, text->len - done);
    close(input);
    (void)waitpid(pager, nullptr, 0);
    return true;
}

static struct {
    GMutex lock;
    double next_draw;
    bool is_shown;
} progress;

void progress_start(void)
{
    progress.next_draw = monotonic_seconds() + QUIET_SECONDS;
}

void progress_show(const char *format, ...)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&progress.lock);
    if (monotonic_seconds() < progress.next_draw || !is_capable(STDERR_FILENO))
        return;
    progress.next_draw = monotonic_seconds() + REDRAW_SECONDS;
    progress.is_shown = true;
    va_list args;
    va_start(args, format);
    g_autofree char *words = g_strdup_vprintf(format, args);
    va_end(args);
    g_autoptr(GString) line = g_string_new(nullptr);
    text_line(line, "%.72s", words);
    (void)fprintf(stderr, "\r\033[K%s...", g_strchomp(line->str));
}

void progress_clear(void)
{
    if (progress.is_shown)
        (void)fputs("\r\033[K", stderr);
    progress.is_shown = false;
}
