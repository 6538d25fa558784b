/* Records which tasks wake each thread of a client. Any other task costs one test of a pointer. */
#include <linux/bpf.h>
#include <linux/sched.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "lib/abi/probe-records.h"
#include "probes/kernel.h"
#include ARCH_PROBES_HEADER

/* From the kernel's include/linux/sched.h. */
#define PF_KTHREAD 0x00200000

#define MIN_KEPT_COUNT 4
#define KEPT_NS 5000000000ULL

/* The helpers that read tasks are open only to GPL-compatible programs. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct pid_scope {
    __u64 namespace, level;
};

/* The daemon's pid namespace, in which all ids are given. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct pid_scope);
} scopes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct history_record);
} histories SEC(".maps");

static __always_inline struct upid *get_upid(const struct pid *pid, __u64 level)
{
    return (void *)((const char *)pid->numbers + level * bpf_core_type_size(struct upid));
}

/* 0 for a task that the daemon cannot see. */
static __always_inline __u32 get_id(struct task_struct *task)
{
    const struct pid_scope *scope = bpf_map_lookup_elem(&scopes, &(__u32){});
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    if (!scope || BPF_CORE_READ(pid, level) < scope->level)
        return 0;
    struct upid *id = get_upid(pid, scope->level);
    return (__u64)BPF_CORE_READ(id, ns) == scope->namespace ? BPF_CORE_READ(id, nr) : 0;
}

static __always_inline void start_thread_history(struct task_struct *task, __u32 creator_tid)
{
    struct history_record *history =
        bpf_task_storage_get(&histories, task, nullptr, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!history || history->tid)
        return;
    history->tid = get_id(task);
    history->creator_tid = creator_tid;
    history->started_ns = bpf_ktime_get_ns();
}

/* Storage is made here and in note_new_thread, never under the scheduler's locks. */
SEC("iter/task")
int start_history(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct pid_scope *scope = bpf_map_lookup_elem(&scopes, &(__u32){});
    if (!task || !scope)
        return 0;
    struct task_struct *daemon = bpf_get_current_task_btf();
    struct pid *pid = BPF_CORE_READ(daemon, thread_pid);
    scope->level = BPF_CORE_READ(pid, level);
    struct upid *id = get_upid(pid, scope->level);
    scope->namespace = (__u64)BPF_CORE_READ(id, ns);
    start_thread_history(task, 0);
    return 0;
}

SEC("tp_btf/task_newtask")
int BPF_PROG(note_new_thread, struct task_struct *task, __u64 flags)
{
    const struct history_record *creator =
        flags & CLONE_THREAD
            ? bpf_task_storage_get(&histories, bpf_get_current_task_btf(), nullptr, 0)
            : nullptr;
    if (creator)
        start_thread_history(task, creator->tid);
    return 0;
}

/* A pool reaps and replaces a dead worker at once, which leaves no other trace of it. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(note_failed_child, struct task_struct *task)
{
    __u32 status = task->signal->group_exit_code;
    struct history_record *parent =
        status ? bpf_task_storage_get(&histories, task->real_parent->group_leader, nullptr, 0)
               : nullptr;
    if (!parent)
        return 0;
    struct failure_record *failure = &parent->failed_child;
    failure->time_ns = bpf_ktime_get_ns();
    failure->pid = get_id(task->group_leader);
    failure->status = status;
    return 0;
}

/* Whether `task`, which is the current one, has caused the tracepoint by a system call of its own.
 * An interrupt of user code is in no system call, and one of kernel code runs on another stack
 * than the task's, at whose top its registers are saved. The tracepoint's context is on the stack.
 */
static __always_inline int is_in_own_call(struct task_struct *task, const void *context)
{
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
    __u64 depth = (const char *)regs - (const char *)context;
    return depth < MAX_KERNEL_STACK_SIZE && !(task->flags & PF_KTHREAD) && call_is_open(regs);
}

/* A burst of one-off wake-ups, as at a contended lock, must not evict a cycle that is under way. */
static __always_inline __u64 get_expiry_ns(const struct waker_record *slot)
{
    return slot->last_ns + (slot->count >= MIN_KEPT_COUNT ? KEPT_NS : 0);
}

/* The matching slot, else the first to expire. */
static __always_inline struct waker_record *find_slot(struct history_record *history, __u32 tid,
                                                      __u64 stack_pointer)
{
    struct waker_record *oldest = &history->wakers[0];
    for (int i = 0; i < WAKER_SLOTS; i++) {
        struct waker_record *slot = &history->wakers[i];
        if (slot->tid == tid && slot->stack_pointer == stack_pointer)
            return slot;
        if (get_expiry_ns(slot) < get_expiry_ns(oldest))
            oldest = slot;
    }
    return oldest;
}

/* The kernel holds the wakee's pi_lock, so two of these never run for one thread. */
SEC("tp_btf/sched_waking")
int BPF_PROG(note_wake_up, struct task_struct *wakee)
{
    struct history_record *history =
        wakee->bpf_storage ? bpf_task_storage_get(&histories, wakee, nullptr, 0) : nullptr;
    if (!history)
        return 0;
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(wakee);
    if (!call_is_open(regs))
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    const struct history_record *wakers_history =
        bpf_task_storage_get(&histories, waker, nullptr, 0);
    __u32 tid = !is_in_own_call(waker, ctx) ? 0
                : wakers_history            ? wakers_history->tid
                                            : get_id(waker);
    __u64 stack_pointer = call_stack_pointer(regs);
    __u64 now = bpf_ktime_get_ns();
    struct waker_record *slot = find_slot(history, tid, stack_pointer);
    if (slot->tid != tid || slot->stack_pointer != stack_pointer) {
        *slot = (struct waker_record){.stack_pointer = stack_pointer,
                                      .first_ns = now,
                                      .last_ns = now,
                                      .resumed_ns = now,
                                      .tid = tid};
        slot->pid = tid ? get_id(waker->group_leader) : 0;
        slot->creator_tid = tid && wakers_history ? wakers_history->creator_tid : 0;
        if (tid)
            bpf_core_read_str(slot->name, sizeof(slot->name), &waker->comm);
    }
    if (now - slot->last_ns > slot->longest_gap_ns)
        slot->longest_gap_ns = now - slot->last_ns;
    if (now - slot->last_ns > WAKER_PAUSE_NS) {
        slot->resumed_ns = now;
        slot->resumed_count = slot->count;
    }
    slot->last_ns = now;
    slot->object = call_argument(regs, 0);
    slot->call_number = call_number(regs);
    slot->count += slot->count != ~0U;
    return 0;
}

/* Writes a struct history_record for each thread that has one. */
SEC("iter/task")
int read_history(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct history_record *history =
        task ? bpf_task_storage_get(&histories, task, nullptr, 0) : nullptr;
    if (history)
        bpf_seq_write(context->meta->seq, history, sizeof(*history));
    return 0;
}
