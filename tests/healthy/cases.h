// Case registration and utilities for the C cases.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

constexpr int DURATION_SECONDS = 8;

// commands.py finds case names by searching for this macro at the start of a line.
#define DEFINE_CASE(name)                                                                          \
    static void run_##name(void);                                                                  \
    [[gnu::constructor]] static void register_##name(void)                                         \
    {                                                                                              \
        register_case(#name, run_##name);                                                          \
    }                                                                                              \
    static void run_##name(void)

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false (errno %d)\n", __FILE__, __LINE__, #condition,     \
                    errno);                                                                        \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (false)

void register_case(const char *name, void (*function)(void));
double read_clock(clockid_t clock_id);
struct timespec get_deadline(clockid_t clock_id, int seconds);
// Uses an absolute deadline, so that signals do not change the duration.
void sleep_seconds(int seconds);
void compute_for_seconds(int seconds);
[[noreturn]] void block_forever(void);
// Installs handler without SA_RESTART, so that it interrupts system calls.
void install_handler(int signal_number, void (*handler)(int));
void *map_shared(size_t size);
pthread_t start_thread(void *(*function)(void *), void *argument);
void join_thread(pthread_t thread);
pid_t fork_process(void);
pid_t start_sleeping_child(void);
void reap_child(pid_t child);
void kill_child(pid_t child);
// Returns once two new threads each hold one mutex and are about to lock the other.
void start_deadlocked_threads(void);
