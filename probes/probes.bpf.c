/* Counts the ioctls, signals and system calls of watched processes, per thread, and reads threads
 * without stopping them. All state is task-local, so it goes when its task does.
 *
 * One refused program fails all that are loaded with it, so this is built once for each ProbeSet.
 */
#include <linux/bpf.h>
#include <linux/errno.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "lib/abi/probe-records.h"
#include "probes/kernel.h"

#include ARCH_PROBES_HEADER

/* The kernel's codes for "repeat this call", which user space never sees. */
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

/* The helpers that read tasks are open only to GPL-compatible programs. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* There are no global variables, because bpftool's code for them differs between its versions. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct call_tables);
} tables SEC(".maps");

/* Set from user space, on main threads. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread_activity);
} activities SEC(".maps");

static __always_inline int is_watched(struct task_struct *task)
{
    return bpf_task_storage_get(&watched, task->group_leader, nullptr, 0) != nullptr;
}

#if PROBE_SET >= PROBE_SET_TRACEPOINTS

static __always_inline struct thread_activity *current_activity(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread_activity *activity = bpf_task_storage_get(&activities, task, nullptr, 0);
    if (activity || !is_watched(task))
        return activity;
    return bpf_task_storage_get(&activities, task, nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline enum call_result result_of(long value)
{
    if (value >= 0)
        return value ? RESULT_POSITIVE : RESULT_ZERO;
    if (value == -EAGAIN || value == -EINTR ||
        (value <= -ERESTARTSYS && value >= -ERESTART_RESTARTBLOCK))
        return RESULT_AGAIN;
    return RESULT_ERROR;
}

static __always_inline int ioctl_entered(const struct pt_regs *regs)
{
    struct thread_activity *activity = current_activity();
    if (!activity)
        return 0;
    struct ioctl_activity *ioctl = &activity->ioctl;
    __s32 fd = (__s32)call_argument(regs, 0);
    __u32 request = call_argument(regs, 1);
    if (ioctl->interrupted && ioctl->fd == fd && ioctl->request == request)
        ioctl->restarts++;
    else
        ioctl->since_ns = bpf_ktime_get_ns();
    ioctl->fd = fd;
    ioctl->request = request;
    ioctl->in_flight = 1;
    ioctl->count++;
    return 0;
}

static __always_inline int ioctl_returned(struct thread_activity *activity, long value)
{
    if (!activity)
        return 0;
    activity->ioctl.in_flight = 0;
    activity->ioctl.interrupted = result_of(value) == RESULT_AGAIN;
    activity->ioctl.errors += result_of(value) == RESULT_ERROR;
    return 0;
}

#if PROBE_SET >= PROBE_SET_FENTRY

SEC("fentry/" IOCTL_ENTRY)
int BPF_PROG(ioctl_enter, const struct pt_regs *regs)
{
    return ioctl_entered(regs);
}

SEC("fexit/" IOCTL_ENTRY)
int BPF_PROG(ioctl_exit, const struct pt_regs *regs, long value)
{
    return ioctl_returned(current_activity(), value);
}

#endif
#if PROBE_SET >= PROBE_SET_FENTRY_32

SEC("fentry/" IOCTL_ENTRY_32)
int BPF_PROG(ioctl_enter_32, const struct pt_regs *regs)
{
    return ioctl_entered(regs);
}

SEC("fexit/" IOCTL_ENTRY_32)
int BPF_PROG(ioctl_exit_32, const struct pt_regs *regs, long value)
{
    return ioctl_returned(current_activity(), value);
}

#endif

static __always_inline struct call_traits traits_of(const struct pt_regs *regs)
{
    const struct call_tables *known = bpf_map_lookup_elem(&tables, &(__u32){});
    unsigned long number = call_number(regs);
    /* Returning from a signal handler clears the call's number. */
    if (!known || number >= MAX_CALL_NUMBER)
        return (struct call_traits){CALL_TRIVIAL, 0};
    return call_is_32_bit(regs) ? known->calls[ARCH_ABI_COUNT - 1][number]
                                : known->calls[0][number];
}

static __always_inline void note_path(struct thread_activity *activity, const struct pt_regs *regs,
                                      __u8 position)
{
    if (position == 0)
        return;
    __u64 first = call_argument(regs, 0);
    __u64 second = call_argument(regs, 1);
    bpf_probe_read_user_str(activity->path, sizeof(activity->path),
                            (const void *)(position == 1 ? first : second));
    activity->path_calls++;
}

#if PROBE_SET == PROBE_SET_TRACEPOINTS

SEC("tp_btf/sys_enter")
int BPF_PROG(call_enter, const struct pt_regs *regs)
{
    return call_is_ioctl(regs) ? ioctl_entered(regs) : 0;
}

#endif

SEC("tp_btf/sys_exit")
int BPF_PROG(call_exit, const struct pt_regs *regs, long value)
{
    struct thread_activity *activity = current_activity();
    if (!activity)
        return 0;
    struct call_traits traits = traits_of(regs);
    __u64 kind = traits.kind;
    if (kind == CALL_POLL && (__u32)call_argument(regs, 1) >= EVENT_LOOP_DESCRIPTORS)
        kind = CALL_EVENT_LOOP;
    if (kind == CALL_LOOKUP || (kind == CALL_OTHER && value < 0))
        note_path(activity, regs, traits.path_argument);
    barrier_var(kind);
    if (kind < CALL_KINDS)
        activity->calls[kind][result_of(value)]++;
    return kind == CALL_IOCTL && PROBE_SET == PROBE_SET_TRACEPOINTS
               ? ioctl_returned(activity, value)
               : 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(signal_deliver, int number)
{
    struct thread_activity *activity = current_activity();
    if (activity)
        activity->signals[(number - 1) & (SIGNAL_COUNT - 1)]++;
    return 0;
}

/* Writes one struct handlers_record. */
SEC("iter/task")
int read_handlers(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    const char *actions = (const char *)task->sighand->action;
    for (__u64 i = 0; i < SIGNAL_COUNT; i++) {
        struct k_sigaction *action = (void *)(actions + i * bpf_core_type_size(struct k_sigaction));
        __u64 address = (__u64)BPF_CORE_READ(action, sa.sa_handler);
        bpf_seq_write(context->meta->seq, &address, sizeof(address));
    }
    return 0;
}

#endif

/* The reader may be in a container, so ids are given in its pid namespace. */
static __always_inline __u32 reader_tid(struct task_struct *task)
{
    struct task_struct *reader = bpf_get_current_task_btf();
    __u64 offset = (__u64)reader->thread_pid->level * bpf_core_type_size(struct upid);
    /* Read as a plain number: Linux 6.1 allows no such arithmetic on a checked pointer. */
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *id = (void *)((const char *)pid->numbers + offset);
    return BPF_CORE_READ(id, nr);
}

/* On the scheduler's clock: the start of its last turn on a CPU, plus that turn's length. */
static __always_inline __u64 get_last_run_time(const struct task_struct *task)
{
    return task->sched_info.last_arrival + task->se.sum_exec_runtime -
           task->se.prev_sum_exec_runtime;
}

SEC("iter/task")
int read_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task)
        return 0;

    struct thread_record whole = {};
    struct thread_record *record = &whole;
    record->tid = reader_tid(task);
    /* It has been released since the iterator found it. */
    if (record->tid == 0)
        return 0;
    /* Before the registers: a thread that runs meanwhile then shows it at the next reading. */
    record->timeslices = task->sched_info.pcount;
    record->on_cpu = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
    record->state = task->__state;
    record->exit_state = task->exit_state;
    const struct thread_activity *activity = bpf_task_storage_get(&activities, task, nullptr, 0);
    record->is_watched = is_watched(task);
    record->has_activity = activity != nullptr;
    record->is_last =
        BPF_CORE_READ(task, thread_node.next) == &BPF_CORE_READ(task, signal)->thread_head;
    record->cpu_ns = task->se.sum_exec_runtime;
    __s64 off_cpu_ns =
        (__s64)(get_last_run_time(bpf_get_current_task_btf()) - get_last_run_time(task));
    record->off_cpu_ns = off_cpu_ns > 0 ? (__u64)off_cpu_ns : 0;
    record->queued_ns = task->sched_info.run_delay;
    bpf_core_read(&record->blocked_signals, sizeof(record->blocked_signals), &task->blocked);
    bpf_core_read_str(record->name, sizeof(record->name), &task->comm);
    bpf_probe_read_kernel(record->registers, sizeof(record->registers),
                          (const void *)bpf_task_pt_regs(task));
    bpf_seq_write(context->meta->seq, record, sizeof(*record));
    if (activity)
        bpf_seq_write(context->meta->seq, activity, sizeof(*activity));
    return 0;
}
