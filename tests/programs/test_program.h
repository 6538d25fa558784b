/* What all test programs share.
 *
 *     PROGRAM [--gpu] SCENARIO [ARGUMENT]
 *
 * --gpu loads the OpenCL runtime first. The test program then prints "ready" and waits for a line
 * on standard input, so that a test can start many and release them together. The scenario prints
 * "culprit PID TID" for each thread that deserves the blame, and "reached SECONDS" (wall clock)
 * just before it enters the state that it is named for. With WITH_BACKGROUND set, it also has a
 * ticking thread, a listening socket and a handler for SIGTERM. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Keeps a function's own frame and name in optimised code. */
#ifdef __clang__
#define OWN_FRAME __attribute__((noinline))
#else
#define OWN_FRAME __attribute__((noipa))
#endif

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Each program defines its table; a null name ends it. */
extern const struct scenario scenarios[];

const char *scenario_argument(void);
/* Replaces the process with another scenario of this program, without the GPU runtime. */
__attribute__((noreturn)) void exec_scenario(const char *name);

/* Exits with a message unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition))
__attribute__((noreturn)) void give_up(const char *what);

/* These take no lock and allocate nothing, so they work in a signal handler. */
__attribute__((format(printf, 1, 2))) void announce(const char *format, ...);
void announce_culprit(void);
void announce_reached(void);
/* Both of the above, for a thread that is the only culprit or the last one. */
void announce_stuck(void);

void load_gpu_runtime(void);
void *load_symbol(const char *library, const char *name);
void wait_for_line(void);
void sleep_milliseconds(long milliseconds);
void wait_until_in_futex(pid_t tid);
pthread_t start_thread(const char *name, void *(*run)(void *), void *argument);
/* A thread's function that only sleeps, five times a second. */
void *tick_for_ever(void *);
/* On the loopback address. */
int open_listening_socket(void);
/* Like fork, but the child dies with its parent. */
pid_t fork_child(void);
/* Makes visible progress for ever, as the healthy rest of a program would. */
__attribute__((noreturn)) void keep_working(void);

#ifdef __cplusplus
}
#endif
