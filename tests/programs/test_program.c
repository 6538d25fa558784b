#include "test_program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const char *given_argument;

const char *scenario_argument(void)
{
    REQUIRE(given_argument);
    return given_argument;
}

void exec_scenario(const char *name)
{
    /* End of input releases the new scenario at once. */
    REQUIRE(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) == STDIN_FILENO);
    execl("/proc/self/exe", program_invocation_name, name, nullptr);
    give_up("exec");
}

void give_up(const char *what)
{
    announce("failed: %s (errno %d)", what, errno);
    _exit(1);
}

void announce(const char *format, ...)
{
    char line[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    if (write(STDOUT_FILENO, line, length + 1) < 0)
        _exit(1);
}

void announce_culprit(void)
{
    announce("culprit %d %d", getpid(), gettid());
}

void announce_reached(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    announce("reached %ld.%09ld", (long)now.tv_sec, now.tv_nsec);
}

void announce_stuck(void)
{
    announce_culprit();
    announce_reached();
}

void *load_symbol(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_NOW);
    void *symbol = handle ? dlsym(handle, name) : nullptr;

    if (!symbol)
        give_up(dlerror());
    return symbol;
}

void load_gpu_runtime(void)
{
    int32_t (*get_platforms)(uint32_t, void *, uint32_t *) =
        load_symbol("libOpenCL.so.1", "clGetPlatformIDs");
    uint32_t count = 0;

    REQUIRE(get_platforms(0, nullptr, &count) == 0 && count > 0);
}

void wait_for_line(void)
{
    char byte = 0;

    while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
        ;
}

void sleep_milliseconds(long milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};

    while (nanosleep(&left, &left) < 0)
        ;
}

static long current_syscall(pid_t tid)
{
    char path[64];
    char text[32] = "";

    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", tid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    return strtol(text, nullptr, 10);
}

void wait_until_in_futex(pid_t tid)
{
    while (current_syscall(tid) != SYS_futex)
        sleep_milliseconds(1);
}

pthread_t start_thread(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;

    REQUIRE(pthread_create(&thread, nullptr, run, argument) == 0);
    pthread_setname_np(thread, name);
    return thread;
}

pid_t fork_child(void)
{
    pid_t child = fork();

    REQUIRE(child >= 0);
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return child;
}

void keep_working(void)
{
    int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);

    for (unsigned long frame = 0;; frame++) {
        dprintf(sink, "frame %lu\n", frame);
        sleep_milliseconds(20);
    }
}

void *tick_for_ever(void *)
{
    for (;;)
        sleep_milliseconds(200);
    return nullptr;
}

int open_listening_socket(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    REQUIRE(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0 &&
            listen(listener, 1) == 0);
    return listener;
}

static void *accept_for_ever(void *)
{
    for (int listener = open_listening_socket();;)
        close(accept(listener, nullptr, nullptr));
    return nullptr;
}

static void exit_on_signal(int)
{
    _exit(0);
}

/* What nearly every real program has beside its work. */
static void start_background(void)
{
    signal(SIGTERM, exit_on_signal);
    start_thread("ticker", tick_for_ever, nullptr);
    start_thread("listener", accept_for_ever, nullptr);
}

static const struct scenario *find_scenario(const char *name)
{
    for (const struct scenario *scenario = scenarios; name && scenario->name; scenario++)
        if (strcmp(scenario->name, name) == 0)
            return scenario;
    fprintf(stderr, "usage: %s [--gpu] SCENARIO [ARGUMENT]\n", program_invocation_short_name);
    for (const struct scenario *scenario = scenarios; scenario->name; scenario++)
        fprintf(stderr, "  %s\n", scenario->name);
    exit(2);
}

int main(int argc, char **argv)
{
    bool gpu = argc > 1 && strcmp(argv[1], "--gpu") == 0;
    char **words = argv + (gpu ? 2 : 1);
    const struct scenario *scenario = find_scenario(words[0]);

    given_argument = words[1];
    /* Under Yama only ancestors could otherwise inspect an unprivileged test program. */
    if (!getenv("KEEP_YAMA"))
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (gpu)
        load_gpu_runtime();
    if (getenv("WITH_BACKGROUND"))
        start_background();
    announce("ready");
    wait_for_line();
    scenario->run();
    return 0;
}
