/* What the BPF programs and their reader share. */
#pragma once

#include <linux/types.h>

#include ARCH_HEADER

#define MAX_CALL_NUMBER 512
#define SIGNAL_COUNT 64
/* A poll of this many descriptors is an event loop, rather than a wait for one answer. */
#define EVENT_LOOP_DESCRIPTORS 3

/* Each ProbeSet counts more than the one before, and needs more of the kernel. */
#define PROBE_SET_READER 0
#define PROBE_SET_TRACEPOINTS 1
#define PROBE_SET_FENTRY 2
#define PROBE_SET_FENTRY_32 3
/* Loaded beside one of those. */
#define PROBE_SET_HISTORY 4

enum call_kind : __u8 {
    CALL_OTHER,
    CALL_EVENT_LOOP,
    CALL_POLL,
    CALL_SELECT,
    CALL_READ,
    CALL_WRITE,
    CALL_IOCTL,
    CALL_FUTEX,
    CALL_SLEEP,
    CALL_PAUSE,
    CALL_SIGNAL_WAIT,
    CALL_CHILD_WAIT,
    CALL_SPAWN,
    CALL_FILE_LOCK,
    CALL_YIELD,
    CALL_CLOCK,
    CALL_RESTART,
    CALL_LOOKUP,  /* Asks about a path, and changes nothing. */
    CALL_TRIVIAL, /* Neither waits nor gets anything done. */
    CALL_KINDS,
};

struct call_traits {
    enum call_kind kind;
    __u8 path_argument; /* Which of its arguments is a path, counting from 1. */
};

struct call_tables {
    struct call_traits calls[ARCH_ABI_COUNT][MAX_CALL_NUMBER]; /* By ABI and number. */
};

enum call_result : __u8 {
    RESULT_POSITIVE,
    RESULT_ZERO,
    RESULT_AGAIN, /* Nothing yet, or interrupted. */
    RESULT_ERROR,
    CALL_RESULTS,
};

struct ioctl_activity {
    __u64 since_ns; /* CLOCK_MONOTONIC; a restarted call keeps its first start. */
    __u32 request;  /* The one in flight, else the last one. */
    __s32 fd;
    __u8 in_flight;
    __u8 interrupted;
    __u16 reserved;
    __u32 count, errors, restarts;
};

/* Counters wrap; only differences mean anything. */
struct thread_activity {
    struct ioctl_activity ioctl;
    __u32 signals[SIGNAL_COUNT]; /* Delivered, by number less one. */
    __u32 path_calls;
    char path[156]; /* Of the last lookup or failed open, while calls are traced. */
    __u32 calls[CALL_KINDS][CALL_RESULTS]; /* Returns; counted only while calls are traced. */
};

struct thread_record {
    __u32 tid; /* In the reader's pid namespace. */
    __u32 state;
    __u32 exit_state;
    __u8 on_cpu;
    __u8 is_watched;
    __u8 has_activity; /* A struct thread_activity then follows. */
    __u8 is_last;      /* In its process's list of threads. */
    char name[16];
    __u64 cpu_ns, queued_ns, timeslices;
    __u64 off_cpu_ns; /* Since it last left a CPU. */
    __u64 blocked_signals;
    __u64 registers[ARCH_SAVED_REGISTER_WORDS];
};

struct handlers_record {
    __u64 address[SIGNAL_COUNT];
};

#define WAKER_SLOTS 12
#define WAKER_PAUSE_NS 1000000000ULL

/* The wake-ups of one thread by one other, at one depth of its stack. Times are CLOCK_MONOTONIC. */
struct waker_record {
    __u64 stack_pointer; /* Of the wait that was ended; 0 in an unused slot. */
    __u64 object;        /* The first argument of its system call. */
    __u64 first_ns, last_ns, longest_gap_ns;
    __u64 resumed_ns; /* The first wake-up after the last gap of over WAKER_PAUSE_NS. */
    __u32 tid,
        pid; /* Both 0 for a timer, a device, or a task outside the reader's pid namespace. */
    __u32 creator_tid;
    __u32 count;
    __u32 resumed_count; /* The count just before `resumed_ns`. */
    __u32 call_number;
    char name[16];
};

/* The last child of a process to be killed or to exit with an error. */
struct failure_record {
    __u64 time_ns;
    __u32 pid; /* 0 if there has been none. */
    __u32 status;
};

struct history_record {
    __u32 tid;
    __u32 creator_tid; /* 0 for a thread that is older than its history. */
    __u64 started_ns;
    struct waker_record wakers[WAKER_SLOTS];
    struct failure_record failed_child; /* Only in a main thread's record. */
};

/* clang compiles the writer and GCC the reader. None of these has padding. */
static_assert(sizeof(struct call_traits) == 2);
static_assert(sizeof(struct ioctl_activity) == 32);
static_assert(sizeof(struct waker_record) == 88);
static_assert(sizeof(struct failure_record) == 16);
static_assert(sizeof(struct thread_activity) == 752);
static_assert(sizeof(struct thread_record) == 72 + 8 * ARCH_SAVED_REGISTER_WORDS);
