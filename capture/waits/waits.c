#include "capture/waits/waits.h"

#include <dirent.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "capture/driver/fences.h"
#include "capture/private-peers.h"
#include "capture/waits/descriptors.h"
#include "capture/waits/futex.h"
#include "lib/base/clock.h"
#include "lib/base/each.h"
#include "lib/base/files.h"
#include "lib/base/pids.h"
#include "lib/gpu/ioctls.h"
#include "lib/procfs/proc.h"

/* Programs write "for ever" as INT_MAX milliseconds, which is 24 days, and as larger numbers. */
#define NO_DEADLINE_SECONDS (20 * 86400)

/* Flags of io_uring_enter that older kernel headers lack. */
#ifndef IORING_ENTER_ABS_TIMER
#define IORING_ENTER_ABS_TIMER (1U << 5)
#endif
#ifndef IORING_ENTER_EXT_ARG_REG
#define IORING_ENTER_EXT_ARG_REG (1U << 6)
#endif

static bool is_call(const ThreadState *state, const char *prefix)
{
    return g_str_has_prefix(syscall_name(state->registers.abi, state->call.number) ?: "", prefix);
}

/* A timed wait that was stopped and continued goes on in restart_syscall, with the registers of
 * the first call. */
static ThreadState undo_restart(const ThreadState *state)
{
    ThreadState original = *state;
    if (state->call.kind != CALL_RESTART)
        return original;
    g_autofree char *channel = read_file("/proc/%d/wchan", state->tid);
    const char *name = channel ?: "";
    original.call.kind = strstr(name, "futex")  ? CALL_FUTEX
                         : strstr(name, "poll") ? CALL_POLL
                                                : CALL_OTHER;
    return original;
}

static double read_duration(const Target *target, const ThreadState *state, uint64_t address)
{
    const char *name = syscall_name(state->registers.abi, state->call.number) ?: "";
    size_t size = strstr(name, "time64") || is_call(state, "epoll") ||
                          is_call(state, "futex_waitv") || is_call(state, "io_uring")
                      ? sizeof(int64_t)
                      : state->registers.abi->word_size;
    double fraction = is_call(state, "select") || is_call(state, "_newselect") ? 1e-6 : 1e-9;
    if (address == 0)
        return INFINITY;
    return (double)memory_number(&target->memory, address, size) +
           (double)memory_number(&target->memory, address + size, sizeof(int32_t)) * fraction;
}

static double time_until(double deadline, clockid_t clock)
{
    struct timespec now = {};
    (void)clock_gettime(clock, &now);
    return deadline - (double)now.tv_sec - (double)now.tv_nsec / 1e9;
}

static double milliseconds(uint64_t argument)
{
    return (int)argument < 0 ? INFINITY : (int)argument / 1e3;
}

static double futex_timeout(const Target *target, const ThreadState *state)
{
    const uint64_t *arguments = state->call.arguments;
    double time = read_duration(target, state, arguments[3]);
    if (syscall_is_futex_waitv(&state->call))
        return time_until(time, (clockid_t)arguments[4]);
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    bool is_wall_time = operation == FUTEX_LOCK_PI || (arguments[1] & FUTEX_CLOCK_REALTIME);
    return operation == FUTEX_WAIT
               ? time
               : time_until(time, is_wall_time ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static double sleep_timeout(const Target *target, const ThreadState *state)
{
    const uint64_t *arguments = state->call.arguments;
    if (!is_call(state, "clock_"))
        return read_duration(target, state, arguments[0]);
    double time = read_duration(target, state, arguments[2]);
    return arguments[1] & TIMER_ABSTIME ? time_until(time, (clockid_t)arguments[0]) : time;
}

/* The kernel's io_uring workers inherit the registers of the call that started them, with a zero
 * program counter. A thread in state D is still submitting: the wait itself is interruptible. */
static bool is_io_uring_wait(const ThreadState *state)
{
    return is_call(state, "io_uring_enter") &&
           (state->call.arguments[3] & IORING_ENTER_GETEVENTS) && state->state == 'S' &&
           registers_pc(&state->registers) != 0;
}

static double read_io_uring_timeout(const Target *target, const ThreadState *state)
{
    uint64_t flags = state->call.arguments[3];
    /* struct io_uring_getevents_arg, in which older kernel headers call min_wait_usec `pad`. */
    struct {
        uint64_t sigmask;
        uint32_t sigmask_size, min_wait_usec;
        uint64_t timeout_address;
    } argument;
    /* With IORING_ENTER_EXT_ARG_REG, argument 4 is an offset into a region of unknown address. */
    if (!(flags & IORING_ENTER_EXT_ARG) || (flags & IORING_ENTER_EXT_ARG_REG) ||
        !memory_read(&target->memory, state->call.arguments[4], &argument, sizeof(argument)))
        return INFINITY;
    if (argument.timeout_address == 0)
        return argument.min_wait_usec ? argument.min_wait_usec / 1e6 : INFINITY;
    double time = read_duration(target, state, argument.timeout_address);
    /* A ring set to CLOCK_BOOTTIME cannot be told apart; its timeout reads as too long. */
    return flags & IORING_ENTER_ABS_TIMER ? time_until(time, CLOCK_MONOTONIC) : time;
}

static double call_timeout(const Target *target, const ThreadState *state)
{
    const uint64_t *arguments = state->call.arguments;
    switch (state->call.kind) {
    case CALL_FUTEX:
        return futex_timeout(target, state);
    case CALL_SLEEP:
        return sleep_timeout(target, state);
    case CALL_POLL:
        return is_call(state, "ppoll") ? read_duration(target, state, arguments[2])
                                       : milliseconds(arguments[2]);
    case CALL_SELECT:
        return read_duration(target, state, arguments[4]);
    case CALL_EVENT_LOOP:
        return is_call(state, "epoll_pwait2") ? read_duration(target, state, arguments[3])
                                              : milliseconds(arguments[3]);
    case CALL_OTHER:
    case CALL_READ:
    case CALL_WRITE:
    case CALL_IOCTL:
    case CALL_PAUSE:
    case CALL_SIGNAL_WAIT:
    case CALL_CHILD_WAIT:
    case CALL_SPAWN:
    case CALL_FILE_LOCK:
    case CALL_YIELD:
    case CALL_CLOCK:
    case CALL_RESTART:
    case CALL_LOOKUP:
    case CALL_TRIVIAL:
    case CALL_KINDS:
        break;
    }
    return is_io_uring_wait(state) ? read_io_uring_timeout(target, state) : INFINITY;
}

static double as_deadline(double timeout)
{
    return timeout > NO_DEADLINE_SECONDS ? INFINITY : MAX(timeout, 0);
}

static double timeout_of(const Target *target, const ThreadState *state)
{
    return as_deadline(call_timeout(target, state));
}

static void read_before_word(const Target *target, Wait *wait, int reading)
{
    size_t size = sizeof(wait->futex.before_word[reading]);
    if (isfinite(wait->timeout))
        (void)memory_read(&target->memory, wait->futex.address - size,
                          wait->futex.before_word[reading], size);
}

/* glibc maps a semaphore under a temporary name, so only its inode says whether it has another.
 * Python's multiprocessing names those that it hands to its own workers. */
static bool is_public_semaphore(const Process *process, const Mapping *mapping)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root/dev/shm", process->tid);
    DIR *directory = opendir(path);
    bool is_public = !directory;
    for (const struct dirent *entry; directory && !is_public && (entry = readdir(directory));)
        is_public = entry->d_ino == mapping->inode && !g_str_has_prefix(entry->d_name, "sem.mp-");
    if (directory)
        closedir(directory);
    return is_public;
}

/* Adds to `wait` the other processes that could wake a futex in `mapping`, which may be NULL. */
static void add_futex_wakers(Holders *holders, const Process *process, const Mapping *mapping,
                             bool is_private, Wait *wait)
{
    wait->is_open_ended = wait->is_open_ended || !mapping;
    if (!mapping || !mapping->shared || is_private)
        return;
    wait->futex.is_shared = true;
    g_autoptr(GArray) sharers = holders_of_mapping(holders, mapping, process->pid);
    FOR_EACH_VALUE(pid_t, sharer, sharers)
        pids_add(&wait->peers, *sharer);
    /* Memory that has a name can be opened by a program that is yet to start. */
    bool has_name = g_str_has_prefix(mapping->path, "/dev/shm/sem.")
                        ? is_public_semaphore(process, mapping)
                        : !mapping->deleted || g_str_has_prefix(mapping->path, "/SYSV");
    wait->is_open_ended = wait->is_open_ended || (has_name && wait->owner == 0);
}

static void read_futex_wait(Holders *holders, const Target *target, const ThreadState *state,
                            Wait *wait)
{
    futex_classify(target, state, wait);
    read_before_word(target, wait, 0);
    add_futex_wakers(holders, target->process, maps_find(target->memory.maps, wait->futex.address),
                     state->call.arguments[1] & FUTEX_PRIVATE_FLAG, wait);
    wait->is_demanding = wait->futex.is_shared && wait_is_for_lock(wait);
}

/* A wake-up on any futex ends the wait, so its wakers are the union of theirs. None has an owner:
 * glibc's locks do not use futex_waitv. */
static void read_futex_vector_wait(Holders *holders, const Target *target, const ThreadState *state,
                                   Wait *wait)
{
    struct futex_waitv futexes[FUTEX_WAITV_MAX];
    uint32_t count = (uint32_t)state->call.arguments[1];
    if (count == 0 || count > FUTEX_WAITV_MAX ||
        !memory_read(&target->memory, state->call.arguments[0], futexes,
                     count * sizeof(*futexes))) {
        wait->kind = WAIT_OTHER;
        return;
    }
    wait->kind = WAIT_CONDITION;
    wait->futex.address = futexes[0].uaddr;
    /* Finding a mapping's sharers scans /proc, so each mapping is searched once. */
    g_autoptr(GHashTable) searched = g_hash_table_new(nullptr, nullptr);
    for (uint32_t i = 0; i < count && !wait->is_open_ended; i++) {
        const Mapping *mapping = maps_find(target->memory.maps, futexes[i].uaddr);
        bool is_private = futexes[i].flags & FUTEX_PRIVATE_FLAG;
        if (is_private || g_hash_table_add(searched, (Mapping *)mapping))
            add_futex_wakers(holders, target->process, mapping, is_private, wait);
    }
}

static void read_child_wait(const Process *process, const ThreadState *state, Wait *wait)
{
    const uint64_t *arguments = state->call.arguments;
    bool is_waitid = is_call(state, "waitid");
    pid_t wanted =
        is_waitid ? (arguments[0] == P_PID ? (pid_t)arguments[1] : 0) : (pid_t)arguments[0];
    wait->kind = WAIT_CHILD;
    /* A shell or a debugger asks to hear of stops, so a stopped child does not hold it up. */
    wait->is_demanding = !(arguments[is_waitid ? 3 : 2] & WUNTRACED);
    g_autoptr(GArray) children = proc_children(process->pid);
    bool is_in_our_namespace = proc_inner_id(process->status) == process->tid;
    FOR_EACH_VALUE(pid_t, child, children) {
        g_autofree char *status =
            is_in_our_namespace ? nullptr : read_file("/proc/%d/status", *child);
        if (wanted <= 0 || wanted == (status ? proc_inner_id(status) : *child))
            pids_add(&wait->peers, *child);
    }
    wait->is_open_ended = !wait->peers;
}

static void read_ioctl_wait(const Target *target, const ThreadState *state, Wait *wait)
{
    const Process *process = target->process;
    const uint64_t *arguments = state->call.arguments;
    const Descriptor *file = descriptors_find(process->descriptors, (int)arguments[0]);
    const GpuDevice *device = gpu_device_of(process->traits->devices, file);
    wait->kind = device || descriptor_has_fences(file) ? WAIT_DEVICE : WAIT_OTHER;
    if (wait->kind == WAIT_OTHER)
        return;
    if (device)
        wait->device = (DeviceWait){.path = device->path, .driver = device->driver};
    else
        fences_read_wait(process, file, &wait->device);
    const GpuIoctl *ioctl = gpu_ioctl_find(wait->device.driver, (uint32_t)arguments[1]);
    uint64_t words[2] = {UINT64_MAX, 0};
    if (!ioctl)
        return;
    uint16_t flags = 0;
    unsigned flags_offset = gpu_ioctl_get_flags_offset(ioctl);
    if (flags_offset)
        (void)memory_read(&target->memory, arguments[2] + flags_offset, &flags, sizeof(flags));
    ioctl = gpu_ioctl_apply_flags(ioctl, flags);
    wait->device.ioctl_name = ioctl->name;
    wait->device.is_for_work = ioctl->waits;
    wait->device.has_timeout_argument = ioctl->timeout > TIMEOUT_FIXED;
    if (wait->device.has_timeout_argument)
        (void)memory_read_some(&target->memory, arguments[2] + ioctl->timeout_at, words,
                               sizeof(words));
    wait->timeout = as_deadline(gpu_ioctl_timeout(ioctl, words, monotonic_seconds()));
}

void wait_read(Holders *holders, const Target *target, const ThreadState *seen, Wait *wait)
{
    const Process *process = target->process;
    /* A summary comes with its waits. */
    if (private_peers_is_summary(process))
        return;
    const ThreadState state = undo_restart(seen);
    wait_clear(wait);
    wait->timeout = timeout_of(target, &state);
    switch (state.call.kind) {
    case CALL_FUTEX:
        if (syscall_is_futex_waitv(&state.call))
            read_futex_vector_wait(holders, target, &state, wait);
        else
            read_futex_wait(holders, target, &state, wait);
        break;
    case CALL_READ:
    case CALL_WRITE:
    case CALL_POLL:
    case CALL_SELECT:
    case CALL_EVENT_LOOP:
        descriptor_wait_read(holders, target, &state, wait);
        break;
    case CALL_FILE_LOCK:
        file_lock_wait_read(holders, process, &state, wait);
        break;
    case CALL_CHILD_WAIT:
        read_child_wait(process, &state, wait);
        break;
    case CALL_IOCTL:
        read_ioctl_wait(target, &state, wait);
        break;
    case CALL_SLEEP:
        wait->kind = WAIT_SLEEP;
        break;
    case CALL_PAUSE:
        wait->kind = WAIT_PAUSE;
        break;
    case CALL_SIGNAL_WAIT:
        wait->kind = WAIT_SIGNAL;
        break;
    case CALL_OTHER:
    case CALL_SPAWN:
    case CALL_YIELD:
    case CALL_CLOCK:
    case CALL_RESTART:
    case CALL_LOOKUP:
    case CALL_TRIVIAL:
    case CALL_KINDS:
        wait->kind = is_io_uring_wait(&state) ? WAIT_IO_URING : WAIT_OTHER;
    }
}

void wait_refresh(const Target *target, const ThreadState *seen, Wait *wait)
{
    const ThreadState state = undo_restart(seen);
    if (state.call.kind != CALL_FUTEX || wait_get_variant(wait) != VARIANT_FUTEX)
        return;
    /* The longer of the two is nearer to what the program asked for. */
    wait->timeout = MAX(wait->timeout, timeout_of(target, &state));
    if (syscall_is_futex_waitv(&state.call))
        return;
    Wait now = {};
    futex_classify(target, &state, &now);
    read_before_word(target, wait, 1);
    wait->futex.owner_changed = now.owner != wait->owner;
    wait->owner = wait->futex.owner_changed ? 0 : wait->owner;
}
