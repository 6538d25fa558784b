#include "capture/waits/futex.h"

#include <linux/futex.h>

/* From glibc's nptl/pthreadP.h and nptl/pthread_rwlock_common.c. */
enum {
    MUTEX_OWNER_OFFSET = 8,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS = 32,
    MUTEX_PROTECTS = 64,
    MUTEX_KIND_BITS = 0x3ff,
    MUTEX_LOCK_BITS = 0xfff, /* The priority ceiling is above these. */
    LOCK_CONTENDED = 2,
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READERS_WAITING = 4,
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_PHASE_OFFSET = 8,
    RWLOCK_WRITERS_OFFSET = 12,
    RWLOCK_PADDING_OFFSET = 16,
    RWLOCK_FUTEX_USED = 2,
    JOIN_STATE_EXITING = 1,
    JOIN_STATE_JOINABLE = 2,
    MAX_TID = 1 << 22,
};

typedef struct {
    const Memory *memory;
    const Abi *abi;
    uint64_t address;
    uint32_t expected;
    int operation;
} Futex;

static uint32_t word_at(const Futex *futex, uint64_t address)
{
    return (uint32_t)memory_number(futex->memory, address, sizeof(uint32_t));
}

static bool is_tid(uint32_t value)
{
    return value > 0 && value <= MAX_TID;
}

static bool found(Wait *wait, WaitKind kind, uint64_t address, uint32_t owner)
{
    wait->kind = kind;
    wait->futex.address = address;
    wait->owner = (pid_t)owner;
    return true;
}

static bool as_mutex(const Futex *futex, uint64_t address, Wait *wait)
{
    uint32_t word = word_at(futex, address);
    uint32_t owner = word_at(futex, address + MUTEX_OWNER_OFFSET);
    uint32_t kind = word_at(futex, address + futex->abi->mutex_kind_offset);
    uint32_t users = word_at(futex, address + futex->abi->mutex_users_offset);
    uint32_t count = word_at(futex, address + sizeof(uint32_t));
    if (kind > MUTEX_KIND_BITS || !is_tid(owner) || !is_tid(users) || count > MAX_TID)
        return false;
    bool is_contended =
        kind & (MUTEX_ROBUST | MUTEX_INHERITS)
            ? word == (owner | FUTEX_WAITERS)
            : (kind & MUTEX_PROTECTS ? word & MUTEX_LOCK_BITS : word) == LOCK_CONTENDED;
    return is_contended && found(wait, WAIT_MUTEX, address, owner);
}

static bool as_rwlock(const Futex *futex, unsigned offset, Wait *wait)
{
    uint64_t base = futex->address - offset;
    uint32_t readers = word_at(futex, base);
    uint32_t writer = word_at(futex, base + futex->abi->rwlock_writer_offset);
    /* Where writers are preferred, a new reader waits on the count of readers itself. */
    bool is_expected = offset == 0 ? futex->expected & RWLOCK_READERS_WAITING
                                   : (futex->expected | 1) == (RWLOCK_FUTEX_USED | 1);
    if (base % futex->abi->word_size != 0 || futex->operation != FUTEX_WAIT_BITSET ||
        !is_expected ||
        (offset == 0 && word_at(futex, base + RWLOCK_PHASE_OFFSET) != RWLOCK_FUTEX_USED) ||
        !(readers & RWLOCK_WRITE_LOCKED) || !(word_at(futex, base + RWLOCK_WRITERS_OFFSET) & 1) ||
        memory_number(futex->memory, base + RWLOCK_PADDING_OFFSET, sizeof(uint64_t)) != 0)
        return false;
    if (readers & RWLOCK_WRITE_PHASE)
        return is_tid(writer) && found(wait, WAIT_RWLOCK, base, writer);
    return writer == 0 && is_tid(readers >> RWLOCK_READER_SHIFT) &&
           found(wait, WAIT_RWLOCK, base, 0);
}

static bool as_stream_lock(const Futex *futex, Wait *wait)
{
    uint64_t owner =
        memory_number(futex->memory, futex->address + MUTEX_OWNER_OFFSET, futex->abi->word_size);
    if (word_at(futex, futex->address + sizeof(uint32_t)) > MAX_TID ||
        !memory_has_thread_descriptor(futex->memory, futex->abi, owner))
        return false;
    /* The kernel clears the id when its thread exits. */
    uint32_t tid = word_at(futex, owner + futex->abi->thread_id_offset);
    return found(wait, WAIT_STREAM_LOCK, futex->address, is_tid(tid) ? tid : UINT32_MAX);
}

static bool as_join(const Futex *futex, Wait *wait)
{
    uint64_t thread = futex->address - futex->abi->thread_id_offset;
    return is_tid(futex->expected) &&
           memory_has_thread_descriptor(futex->memory, futex->abi, thread) &&
           found(wait, WAIT_JOIN, futex->address, futex->expected);
}

/* From glibc 2.43, a join waits on a state word in the thread's descriptor, and not on its id. */
static bool as_join_state(const Futex *futex, Wait *wait)
{
    if (futex->expected != JOIN_STATE_JOINABLE && futex->expected != JOIN_STATE_EXITING)
        return false;
    const Maps *maps = futex->memory->maps;
    uint64_t thread = memory_find_thread_descriptor(futex->memory, futex->abi, futex->address);
    /* The descriptor's size is an upper bound, which can reach into the next mapping. */
    if (!thread || maps_find(maps, thread) != maps_find(maps, futex->address))
        return false;
    uint32_t tid = word_at(futex, thread + futex->abi->thread_id_offset);
    return is_tid(tid) && found(wait, WAIT_JOIN, futex->address, tid);
}

static bool is_inheriting_mutex(const Futex *futex, uint64_t address, Wait *wait)
{
    return (word_at(futex, address + futex->abi->mutex_kind_offset) & MUTEX_INHERITS) &&
           as_mutex(futex, address, wait);
}

/* The compiler may have kept only the address of the mutex's kind. */
static bool is_refused_mutex(const Futex *futex, uint64_t pointer, Wait *wait)
{
    return is_inheriting_mutex(futex, pointer, wait) ||
           is_inheriting_mutex(futex, pointer - futex->abi->mutex_kind_offset, wait);
}

/* The kernel refuses the wait that would close a cycle of priority-inheriting mutexes. glibc then
 * sleeps for good on a word in its own frame, and the mutex is in a register or in that frame. */
static bool as_refused_mutex(const Futex *futex, const Registers *registers, Wait *wait)
{
    unsigned frame_size = futex->abi->mutex_lock_frame_size;
    uint64_t sp = registers_sp(registers);
    if (futex->expected != 0 || futex->address - sp > frame_size)
        return false;
    for (unsigned i = 0; i < MAX_REGISTERS; i++)
        if (registers_has(registers, i) && is_refused_mutex(futex, registers->value[i], wait))
            return true;
    for (uint64_t slot = sp; slot < sp + frame_size; slot += futex->abi->word_size)
        if (is_refused_mutex(futex, memory_number(futex->memory, slot, futex->abi->word_size),
                             wait))
            return true;
    return false;
}

void futex_classify(const Target *target, const ThreadState *state, Wait *wait)
{
    const uint64_t *arguments = state->call.arguments;
    const Futex futex = {&target->memory, state->registers.abi, arguments[0],
                         (uint32_t)arguments[2], (int)arguments[1] & FUTEX_CMD_MASK};
    bool is_plain_lock = futex.operation == FUTEX_WAIT && futex.expected == LOCK_CONTENDED;
    if (futex.operation == FUTEX_LOCK_PI || futex.operation == FUTEX_LOCK_PI2) {
        found(wait, WAIT_MUTEX, futex.address, word_at(&futex, futex.address) & FUTEX_TID_MASK);
        return;
    }
    /* Only a lock with a deadline shares its operation with condition variables. */
    bool may_be_mutex = futex.operation == FUTEX_WAIT || arguments[3] != 0;
    /* The kernel wakes a joiner through a shared futex. */
    bool may_be_join = !(arguments[1] & FUTEX_PRIVATE_FLAG);
    if ((may_be_mutex && as_mutex(&futex, futex.address, wait)) || as_join(&futex, wait) ||
        (may_be_join && as_join_state(&futex, wait)) ||
        as_rwlock(&futex, RWLOCK_PHASE_OFFSET, wait) ||
        as_rwlock(&futex, RWLOCK_WRITERS_OFFSET, wait) || as_rwlock(&futex, 0, wait) ||
        (is_plain_lock && as_stream_lock(&futex, wait)) ||
        as_refused_mutex(&futex, &state->registers, wait))
        return;
    found(wait, is_plain_lock ? WAIT_BARE_LOCK : WAIT_CONDITION, futex.address, 0);
}
