#include "agent/calls.h"

#define UNW_LOCAL_ONLY
#include <errno.h>
#include <libunwind.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "agent/command-fifos.h"

enum {
    MAX_OWN_FRAMES = 4,
    KNOWN_SITES = 4,
    MAX_SEARCHED_BYTES = 64 << 10,
};

/* This library's code lies between its ELF header and its variables. */
extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
static char own_end[1];

static thread_local struct {
    KnownSite known[KNOWN_SITES];
    unsigned known_count;
    bool has_stack;
    void *stack;
    size_t stack_size;
    int generation;
    AgentThread *thread;
} own;

/* An exiting thread leaves its entry behind, which saves installing a destructor. */
static AgentThread *claim_entry(AgentState *agent_state)
{
    WITH_WRITER(writer);
    int callers_errno = errno;
    pid_t tid = gettid();
    AgentThread *chosen = nullptr;
    for (size_t i = 0; !chosen && i < AGENT_THREADS; i++)
        if (agent_state->threads[i].tid == 0 || agent_state->threads[i].tid == tid)
            chosen = &agent_state->threads[i];
    for (size_t i = 0; !chosen && i < AGENT_THREADS; i++)
        if (tgkill(getpid(), agent_state->threads[i].tid, 0) < 0 && errno == ESRCH)
            chosen = &agent_state->threads[i];
    if (chosen)
        *chosen = (AgentThread){.tid = tid};
    errno = callers_errno;
    return chosen;
}

/* Member by member, since reading back a structure that was just built stalls the CPU. */
static void open_call(Call *call, const AgentName *name, AgentThread *thread, int generation)
{
    call->name = name;
    call->thread = thread && !(thread->flags & CALL_IS_OPEN) ? thread : nullptr;
    call->generation = generation;
    call->has_site = false;
    call->first_wait.value = 0;
    call->site = (AgentSite){};
    if (!call->thread)
        return;
    AgentCall *newest = &thread->calls[thread->call_count % AGENT_RECENT_CALLS];
    newest->name = *name;
    newest->time_ns = coarse_now();
    thread->call_count++;
    thread->flags = CALL_IS_OPEN;
}

static AgentThread *own_entry(void)
{
    AgentState *agent_state = writer_get_state();
    if (agent_state && own.generation != writer_generation()) {
        own.generation = writer_generation();
        own.thread = claim_entry(agent_state);
    }
    return agent_state ? own.thread : nullptr;
}

void call_enter(Call *call, const AgentName *name)
{
    AgentThread *thread = own_entry();
    open_call(call, name, thread, own.generation);
}

void call_interrupt(Interruption *interruption, uint64_t callback)
{
    AgentThread *thread = interruption->thread = own_entry();
    if (!thread)
        return;
    interruption->generation = own.generation;
    interruption->flags = thread->flags;
    interruption->callback = thread->callback;
    interruption->call = thread->calls[(thread->call_count - 1) % AGENT_RECENT_CALLS];
    memcpy(interruption->waits, thread->waits, sizeof(thread->waits));
    thread->flags = 0;
    thread->callback = callback;
}

void call_resume(const Interruption *interruption)
{
    AgentThread *thread = interruption->thread;
    if (!thread || interruption->generation != writer_generation())
        return;
    const AgentCall *newest = &thread->calls[(thread->call_count - 1) % AGENT_RECENT_CALLS];
    if (interruption->flags & CALL_IS_OPEN &&
        memcmp(newest, &interruption->call, sizeof(*newest)) != 0)
        thread->calls[thread->call_count++ % AGENT_RECENT_CALLS] = interruption->call;
    memcpy(thread->waits, interruption->waits, sizeof(thread->waits));
    thread->flags = interruption->flags;
    thread->callback = interruption->callback;
}

static AgentSite unwind_site(void)
{
    AgentSite site = {};
    void *frames[MAX_OWN_FRAMES + AGENT_SITE_FRAMES];
    int count = unw_backtrace(frames, sizeof(frames) / sizeof(*frames));
    for (int i = 0, kept = 0; i < count && kept < AGENT_SITE_FRAMES; i++)
        if ((uintptr_t)frames[i] < (uintptr_t)own_start ||
            (uintptr_t)frames[i] >= (uintptr_t)own_end)
            site.frames[kept++] = (uintptr_t)frames[i];
    return site;
}

[[gnu::no_sanitize_address]] static bool is_at_known_site(const KnownSite *known, const Call *call)
{
    for (size_t i = 0; known->call == call && i < AGENT_SITE_FRAMES && known->slots[i]; i++)
        if (*known->slots[i] != known->site.frames[i])
            return false;
    return known->call == call;
}

/* A fibre's or a signal handler's stack may end at any page, so on those the search keeps to one.
 */
static const uint64_t *search_limit(uintptr_t start)
{
    int callers_errno = errno;
    pthread_attr_t attributes;
    if (!own.has_stack && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        (void)pthread_attr_getstack(&attributes, &own.stack, &own.stack_size);
        (void)pthread_attr_destroy(&attributes);
    }
    own.has_stack = true;
    errno = callers_errno;
    size_t depth = (uintptr_t)own.stack + own.stack_size - start;
    if (depth > own.stack_size)
        return (const uint64_t *)((start | ((uintptr_t)getpagesize() - 1)) + 1);
    return (const uint64_t *)(start + (depth < MAX_SEARCHED_BYTES ? depth : MAX_SEARCHED_BYTES));
}

/* It reads its callers' frames, padding included. */
[[gnu::no_sanitize_address]] static void remember_site(KnownSite *known, const Call *call)
{
    const uint64_t *word = (const uint64_t *)(call + 1);
    const uint64_t *end = search_limit((uintptr_t)call);
    *known = (KnownSite){.site = call->site};
    for (size_t i = 0; i < AGENT_SITE_FRAMES && call->site.frames[i]; i++) {
        while (word < end && *word != call->site.frames[i])
            word++;
        if (word >= end)
            return;
        known->slots[i] = word++;
    }
    known->call = known->slots[0] ? call : nullptr;
}

static const KnownSite *find_known_site(const Call *call)
{
    for (const KnownSite *known = own.known; known < own.known + KNOWN_SITES; known++)
        if (is_at_known_site(known, call))
            return known;
    return nullptr;
}

const AgentSite *call_site(Call *call)
{
    if (call->has_site)
        return &call->site;
    call->has_site = true;
    const KnownSite *known = find_known_site(call);
    call->site = known ? known->site : unwind_site();
    if (!known)
        remember_site(&own.known[own.known_count++ % KNOWN_SITES], call);
    return &call->site;
}

bool call_prepare_repeat(const Call *call, Repeat *repeat)
{
    const KnownSite *known = find_known_site(call);
    if (known)
        *repeat = (Repeat){*known, call->thread, call->generation};
    return known && call->thread;
}

bool call_enter_again(Call *call, const AgentName *name, const Repeat *repeat)
{
    if (!is_at_known_site(&repeat->location, call))
        return false;
    open_call(call, name, repeat->thread, repeat->generation);
    return true;
}

void call_block(Call *call, const AgentWait *waits, uint32_t flags)
{
    if (waits)
        call->first_wait = waits[0];
    if (!call->thread)
        return;
    for (size_t i = 0; i < AGENT_WAITS; i++)
        call->thread->waits[i] = waits ? waits[i] : (AgentWait){};
    call->thread->flags |= CALL_BLOCKS | flags;
    call->thread->poll.handle = 0;
}

void call_note_poll(Call *call, uint64_t handle)
{
    if (!call->thread)
        return;
    AgentPoll *poll = &call->thread->poll;
    uint64_t now = coarse_now();
    if (handle && handle != poll->handle) {
        WITH_WRITER(writer);
        const AgentRecord *on = writer_find(writer, handle);
        *poll = (AgentPoll){{*call->name, now}, .on = on ? on->self : 0};
    }
    poll->handle = handle;
    poll->latest_ns = now;
}

static void note_error(Call *call, int32_t code, const char *name)
{
    AgentError error = {{*call->name, coarse_now()}, gettid(), code, .site = *call_site(call)};
    copy_text(error.name, sizeof(error.name), name);
    WITH_WRITER(writer);
    if (writer)
        writer_get_state()->errors[writer_get_state()->error_count++ % AGENT_ERRORS] = error;
}

void call_leave(Call *call, int32_t code, const char *error)
{
    if (error)
        note_error(call, code, error);
    /* The driver, or a callback, may have forked. */
    if (call->thread && call->generation == writer_generation())
        call->thread->flags = 0;
    if (call->first_wait.value == AGENT_MORE_WAITS) {
        WITH_WRITER(writer);
        writer_remove(writer, writer_more_waits(writer, &call->first_wait));
    }
}

AgentRecord *call_add_record(Call *call, StateWriter *writer, RecordKind kind)
{
    /* A thread that gives out work between its polls is not waiting. */
    if (call->thread)
        call->thread->poll.handle = 0;
    if (writer && writer_is_flooded(writer))
        fifos_sweep(writer);
    AgentRecord *record = writer_add(writer, kind);
    if (record) {
        record->call = *call->name;
        record->site = call->site;
    }
    return record;
}
