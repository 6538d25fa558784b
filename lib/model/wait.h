/* What a sleeping thread waits for, until when, and who could end that. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* Which member of a Wait's union is in use. */
typedef enum {
    VARIANT_NONE,
    VARIANT_FUTEX,
    VARIANT_DESCRIPTORS,
    VARIANT_DEVICE,
} WaitVariant;

enum {
    TRAIT_LOCK = 1 << 0,   /* Its holder must release it; nothing idles in such a wait. */
    TRAIT_OPAQUE = 1 << 1, /* What ends it cannot be seen, so it is never a hang. */
};

/* Every kind of wait: its constant, its name in snapshots, its variant and its traits. */
#define WAIT_KINDS(X)                                                                              \
    X(WAIT_NONE, "none", VARIANT_NONE, TRAIT_OPAQUE)                                               \
    X(WAIT_OTHER, "other", VARIANT_NONE, TRAIT_OPAQUE)                                             \
    X(WAIT_MUTEX, "mutex", VARIANT_FUTEX, TRAIT_LOCK)                                              \
    X(WAIT_RWLOCK, "rwlock", VARIANT_FUTEX, TRAIT_LOCK)                                            \
    X(WAIT_STREAM_LOCK, "stream-lock", VARIANT_FUTEX, TRAIT_LOCK)                                  \
    /* Records no owner. */                                                                        \
    X(WAIT_BARE_LOCK, "bare-lock", VARIANT_FUTEX, TRAIT_LOCK)                                      \
    /* Has an owner only if that held it for the whole capture. */                                 \
    X(WAIT_GIL, "gil", VARIANT_FUTEX, TRAIT_LOCK)                                                  \
    X(WAIT_JOIN, "join", VARIANT_FUTEX, 0)                                                         \
    /* Any other futex: a condition variable, semaphore or barrier. */                             \
    X(WAIT_CONDITION, "condition", VARIANT_FUTEX, 0)                                               \
    X(WAIT_READ, "read", VARIANT_DESCRIPTORS, 0)                                                   \
    X(WAIT_WRITE, "write", VARIANT_DESCRIPTORS, 0)                                                 \
    X(WAIT_POLL, "poll", VARIANT_DESCRIPTORS, 0)                                                   \
    X(WAIT_FILE_LOCK, "file-lock", VARIANT_DESCRIPTORS, TRAIT_LOCK)                                \
    X(WAIT_CHILD, "child", VARIANT_NONE, 0)                                                        \
    X(WAIT_SLEEP, "sleep", VARIANT_NONE, 0)                                                        \
    X(WAIT_PAUSE, "pause", VARIANT_NONE, 0)                                                        \
    X(WAIT_SIGNAL, "signal", VARIANT_NONE, TRAIT_OPAQUE)                                           \
    /* Opaque because the kernel lists only some of a ring's requests in flight. */                \
    X(WAIT_IO_URING, "io-uring", VARIANT_NONE, TRAIT_OPAQUE)                                       \
    /* In an ioctl on a GPU, or for a fence. */                                                    \
    X(WAIT_DEVICE, "device", VARIANT_DEVICE, 0)

#define WAIT_KIND_CONSTANT(constant, ...) constant,
typedef enum {
    WAIT_KINDS(WAIT_KIND_CONSTANT)
} WaitKind;

/* What the program expects of a wait, from the likeliest resting place to the least likely. */
typedef enum {
    PURPOSE_UNKNOWN,
    PURPOSE_ITEM,      /* The next one from a queue. */
    PURPOSE_SPACE,     /* In a full queue, pipe or socket. */
    PURPOSE_REMAINDER, /* Of a stream whose end is known to be due. */
    PURPOSE_JOIN,      /* The end of a thread or a process. */
    PURPOSE_RESULT,    /* Of a task or a call that has been handed over. */
    PURPOSE_DRAIN,     /* For a queue's consumers to finish with it. */
    PURPOSE_BARRIER,
    PURPOSE_LOCK,
} WaitPurpose;

typedef struct {
    uint64_t address;   /* Of the lock or condition. */
    const char *symbol; /* The variable there; may be NULL. */
    bool is_shared;     /* In memory that other processes can map. */
    bool owner_changed;
    /* What lay before a timed futex, at the first reading and the last. It may be the GIL. */
    uint8_t before_word[2][80];
} FutexWait;

typedef enum {
    AWAITED_UNKNOWN,
    AWAITED_FILE,
    AWAITED_PIPE,
    AWAITED_SOCKET,
    AWAITED_TERMINAL,
    AWAITED_EVENTFD,
    AWAITED_PIDFD,
    AWAITED_SEVERAL,
    AWAITED_EMPTY_SET,
} AwaitedType;

typedef struct {
    AwaitedType type;
    const char *path;  /* For AWAITED_FILE. */
    uint64_t socket;   /* For one local socket, the inode of the far end. */
    bool is_exclusive; /* On one descriptor alone. */
    bool is_on_connections;
    bool is_on_streams; /* On pipes and sockets alone. */
    bool is_event_loop;
    bool is_for_data; /* On a few descriptors, of which none is one by which an event loop is woken.
                       */
    bool is_accepting;
    bool is_on_wayland_clients; /* It includes a compositor's `wayland_epoll_fd`. */
} DescriptorWait;

/* Each string may be NULL. */
typedef struct {
    const char *path, *driver; /* Of the device node; NULL for a dma-buf or a sync_file. */
    const char *ioctl_name;
    const char *fence_name;
    bool is_sync_file;
    bool is_for_work; /* The ioctl waits for work or a fence, as opposed to a lock. */
    bool has_timeout_argument;
} DeviceWait;

typedef struct {
    WaitKind kind;
    double timeout;     /* Seconds; INFINITY for none, and for one that is weeks away. */
    pid_t owner;        /* In the waiter's pid namespace; 0 if none is recorded. */
    GArray *peers;      /* Pids of the other processes that could end it; may be NULL. */
    bool is_open_ended; /* Something unseen could end it. */
    bool is_demanding;  /* It needs a peer to act; it is not only listening to one. */
    WaitPurpose
        runtime_purpose; /* As a language runtime's reader, or a socket's state, shows it. */
    union {
        FutexWait futex;
        DescriptorWait descriptors;
        DeviceWait device;
    };
} Wait;

void wait_clear(Wait *wait);
WaitVariant wait_get_variant(const Wait *wait);
bool wait_is_for_lock(const Wait *wait);
bool wait_is_opaque(const Wait *wait);

/* For a wait of another variant, each gives a struct of zeros. */
const FutexWait *wait_get_futex(const Wait *wait);
const DescriptorWait *wait_get_descriptors(const Wait *wait);
const DeviceWait *wait_get_device(const Wait *wait);

/* A copy without peers, and without the addresses, names and memory that only the process's owner
 * may see. */
Wait wait_copy_concealed(const Wait *wait);
