#include "agent/state-writer.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "lib/abi/fd-passing.h"

enum {
    BUCKET_BITS = 13,
    LOCK_TRIES = 200,
};

/* Indexes here are one more than a record's, so that all zeroes is the empty state. The kernel
 * zeroes it in a forked child, which therefore needs no fork handler and inherits no held lock. */
struct StateWriter {
    pthread_mutex_t lock;
    AgentState *agent_state;
    bool has_failed;
    int generation;
    uint64_t serial;
    uint64_t numbers[RECORD_KINDS];
    uint32_t live[RECORD_KINDS];
    uint16_t first_free;
    uint16_t buckets[1 << BUCKET_BITS];
    uint16_t next[AGENT_RECORDS]; /* In its bucket, or among the free. */
};

static StateWriter *the_writer;

__attribute__((constructor)) static void make_writer(void)
{
    void *memory = mmap(nullptr, sizeof(StateWriter), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED && madvise(memory, sizeof(StateWriter), MADV_WIPEONFORK) == 0)
        the_writer = memory;
}

/* So that `hangwatch run` can still read it once the process has died. */
static void send_to_runner(int agent_state_fd)
{
    const char *name = secure_getenv(AGENT_SOCKET_VARIABLE);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = name ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return;
    copy_text(address.sun_path + 1, sizeof(address.sun_path) - 1, name);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    pid_t pid = getpid();
    if (connect(fd, (const struct sockaddr *)&address, size) == 0)
        (void)send_with_fd(fd, &pid, sizeof(pid), agent_state_fd);
    close(fd);
}

static AgentState *map_agent_state(void)
{
    /* Growing a file past this limit raises SIGXFSZ. */
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) < 0 || file_size.rlim_cur < sizeof(AgentState))
        return nullptr;
    int fd = memfd_create(AGENT_STATE_FILE, MFD_CLOEXEC);
    if (fd < 0)
        return nullptr;
    AgentState *agent_state =
        ftruncate(fd, sizeof(AgentState)) < 0
            ? MAP_FAILED
            : mmap(nullptr, sizeof(AgentState), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (agent_state != MAP_FAILED) {
        (void)madvise(agent_state, sizeof(AgentState), MADV_DONTFORK);
        agent_state->magic = AGENT_STATE_MAGIC;
        send_to_runner(fd);
    }
    close(fd);
    return agent_state == MAP_FAILED ? nullptr : agent_state;
}

StateWriter *writer_lock(void)
{
    StateWriter *writer = the_writer;
    if (!writer)
        return nullptr;
    /* It is held for tens of nanoseconds, and sleeping on it costs microseconds. */
    for (int tries = 0; pthread_mutex_trylock(&writer->lock) != 0;)
        if (++tries == LOCK_TRIES && pthread_mutex_lock(&writer->lock) == 0)
            break;
    if (!writer->agent_state && !writer->has_failed) {
        int callers_errno = errno;
        writer->generation = getpid();
        __atomic_store_n(&writer->agent_state, map_agent_state(), __ATOMIC_RELEASE);
        writer->has_failed = !writer->agent_state;
        errno = callers_errno;
    }
    if (writer->agent_state)
        return writer;
    pthread_mutex_unlock(&writer->lock);
    return nullptr;
}

void writer_unlock(StateWriter **writer)
{
    if (*writer)
        pthread_mutex_unlock(&(*writer)->lock);
}

AgentState *writer_get_state(void)
{
    AgentState *agent_state =
        the_writer ? __atomic_load_n(&the_writer->agent_state, __ATOMIC_ACQUIRE) : nullptr;
    if (agent_state)
        return agent_state;
    WITH_WRITER(writer);
    return writer ? writer->agent_state : nullptr;
}

int writer_generation(void)
{
    return the_writer->generation;
}

bool writer_has(RecordKind kind)
{
    return the_writer && __atomic_load_n(&the_writer->live[kind], __ATOMIC_RELAXED) > 0;
}

bool writer_is_flooded(const StateWriter *writer)
{
    return writer->live[RECORD_COMMAND] + writer->live[RECORD_SUBMISSION] +
               writer->live[RECORD_MORE_WAITS] >=
           AGENT_WORK_RECORDS;
}

AgentRecord *writer_add(StateWriter *writer, RecordKind kind)
{
    if (!writer)
        return nullptr;
    AgentState *agent_state = writer->agent_state;
    bool is_flood = kind >= RECORD_COMMAND && writer_is_flooded(writer);
    uint64_t number = ++writer->numbers[kind];
    if (is_flood || (!writer->first_free && agent_state->used_records == AGENT_RECORDS)) {
        agent_state->unrecorded++;
        return nullptr;
    }
    size_t index = writer->first_free ? writer->first_free - 1U : agent_state->used_records++;
    writer->first_free = writer->first_free ? writer->next[index] : 0;
    writer->live[kind]++;
    agent_state->records[index] = (AgentRecord){
        .self = ++writer->serial * AGENT_RECORDS + index,
        .kind = (uint16_t)kind,
        .number = number,
        .references = 1,
        .launches = 1,
        .since_ns = coarse_now(),
    };
    return &agent_state->records[index];
}

AgentRecord *writer_more_waits(StateWriter *writer, const AgentWait *waits)
{
    AgentRecord *more = waits->value == AGENT_MORE_WAITS ? writer_get(writer, waits->on) : nullptr;
    return more && more->kind == RECORD_MORE_WAITS ? more : nullptr;
}

void writer_remove(StateWriter *writer, AgentRecord *record)
{
    for (; record; record = writer_more_waits(writer, record->waits)) {
        size_t index = record->self % AGENT_RECORDS;
        writer_unbind(writer, record->handle);
        writer->live[record->kind]--;
        record->self = record->kind = 0;
        writer->next[index] = writer->first_free;
        writer->first_free = (uint16_t)(index + 1);
    }
}

AgentRecord *writer_get(StateWriter *writer, AgentRef ref)
{
    AgentRecord *record =
        writer && ref ? &writer->agent_state->records[ref % AGENT_RECORDS] : nullptr;
    return record && record->self == ref ? record : nullptr;
}

/* The link that leads to the handle's record, or the empty one at the end of its bucket. */
static uint16_t *link_to(StateWriter *writer, uint64_t handle)
{
    uint16_t *link = &writer->buckets[(handle * 0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
    while (*link && writer->agent_state->records[*link - 1].handle != handle)
        link = &writer->next[*link - 1];
    return link;
}

AgentRecord *writer_find(StateWriter *writer, uint64_t handle)
{
    uint16_t position = writer && handle ? *link_to(writer, handle) : 0;
    return position ? &writer->agent_state->records[position - 1] : nullptr;
}

void writer_unbind(StateWriter *writer, uint64_t handle)
{
    uint16_t *link = writer && handle ? link_to(writer, handle) : nullptr;
    if (!link || !*link)
        return;
    writer->agent_state->records[*link - 1].handle = 0;
    *link = writer->next[*link - 1];
}

void writer_bind(StateWriter *writer, AgentRecord *record, uint64_t handle)
{
    writer_unbind(writer, handle);
    if (!record || !handle)
        return;
    size_t index = record->self % AGENT_RECORDS;
    *link_to(writer, handle) = (uint16_t)(index + 1);
    writer->next[index] = 0;
    record->handle = handle;
}

AgentHistory *writer_history(StateWriter *writer, uint64_t key)
{
    return &writer->agent_state->histories[key % AGENT_HISTORIES];
}

void writer_end_work(StateWriter *writer, AgentRecord *work)
{
    if (!work)
        return;
    AgentRecord *queue = writer_get(writer, work->queue);
    uint64_t now = coarse_now();
    uint64_t started = queue && queue->since_ns > work->since_ns ? queue->since_ns : work->since_ns;
    work->took_ns = now - started;
    work->flags |= FLAG_ENDED;
    if (queue)
        queue->since_ns = now;
    if (work->fifo)
        __atomic_store_n(&writer->agent_state->marks[work->fifo].timed_ns, now, __ATOMIC_RELAXED);
    else
        writer_retire_work(writer, work);
}

void writer_retire_work(StateWriter *writer, AgentRecord *work)
{
    AgentRecord *queue = writer_get(writer, work->queue);
    if (agent_count_work(writer->agent_state, work, queue))
        writer_remove(writer, queue);
    writer_remove(writer, work);
}

void writer_add_device(const char *api, const char *platform, const char *name)
{
    AgentDevice device = {};
    copy_text(device.api, sizeof(device.api), api);
    copy_text(device.platform, sizeof(device.platform), platform);
    copy_text(device.name, sizeof(device.name), name);
    WITH_WRITER(writer);
    for (uint64_t i = 0; writer && i < writer->agent_state->device_count; i++)
        if (memcmp(&writer->agent_state->devices[i], &device, sizeof(device)) == 0)
            return;
    if (writer && writer->agent_state->device_count < AGENT_DEVICES)
        writer->agent_state->devices[writer->agent_state->device_count++] = device;
}

void writer_add_build(const AgentBuild *build)
{
    WITH_WRITER(writer);
    if (writer)
        writer->agent_state->builds[writer->agent_state->build_count++ % AGENT_BUILDS] = *build;
}

void writer_count_present(StateWriter *writer)
{
    if (!writer)
        return;
    writer->agent_state->presents++;
    writer->agent_state->presented_ns = coarse_now();
}

uint64_t coarse_now(void)
{
    struct timespec now = {};
    (void)clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void copy_text(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}
