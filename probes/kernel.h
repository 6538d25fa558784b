/* The parts of kernel types that the probes read. The kernel fills in their real offsets at load
 * time, so the build needs no kernel headers or BTF. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pid_namespace;

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct sched_entity {
    __u64 sum_exec_runtime;
    __u64 prev_sum_exec_runtime;
};

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
    unsigned long long last_arrival;
};

struct sigaction {
    void (*sa_handler)(int);
};

struct k_sigaction {
    struct sigaction sa;
};

struct sighand_struct {
    struct k_sigaction action[64];
};

typedef struct {
    unsigned long sig[1];
} sigset_t;

struct list_head {
    struct list_head *next;
};

struct signal_struct {
    struct list_head thread_head;
    int group_exit_code;
};

struct bpf_local_storage;

struct task_struct {
    unsigned int __state;
    unsigned int flags;
    int exit_state;
    int on_cpu;
    struct sched_entity se;
    struct sched_info sched_info;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct list_head thread_node;
    char comm[16];
    struct signal_struct *signal;
    struct sighand_struct *sighand;
    sigset_t blocked;
    struct bpf_local_storage *bpf_storage;
};

struct seq_file;

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
