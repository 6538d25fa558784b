/* Records the API call that each thread is in, where it came from, and how it failed. */
#pragma once

#include "agent/state-writer.h"

typedef struct {
    const AgentName *name;
    AgentThread *thread; /* NULL inside another call, or if there is no room. */
    int generation;
    bool has_site;
    AgentWait first_wait; /* Which may lead to records that end with the call. */
    AgentSite site;
} Call;

/* A site, and where on the stack each of its return addresses lay. A loop calls from a few sites
 * again and again, and checking those words costs a tenth of unwinding. */
typedef struct {
    const Call *call; /* Being on the stack, its address gives the depth. */
    const uint64_t *slots[AGENT_SITE_FRAMES];
    AgentSite site;
} KnownSite;

/* What it takes to record a call again, without a search for its thread or its site. */
typedef struct {
    KnownSite location;
    AgentThread *thread;
    int generation;
} Repeat;

void call_enter(Call *call, const AgentName *name);
/* Fails if the call's site could not be told again from its stack. */
bool call_prepare_repeat(const Call *call, Repeat *repeat);
/* In place of call_enter. Does nothing unless this is the same stack, at the same site. */
bool call_enter_again(Call *call, const AgentName *name, const Repeat *repeat);
/* Takes the site on first use. */
const AgentSite *call_site(Call *call);
/* Says that the call is about to block. `waits` may be NULL. */
void call_block(Call *call, const AgentWait *waits, uint32_t flags);
/* Says that the call found this not finished, or with 0, that it found something finished. */
void call_note_poll(Call *call, uint64_t handle);
/* `error` is the name of a failure, else NULL. */
void call_leave(Call *call, int32_t code, const char *error);

/* What a thread was doing when a driver called the program back on it. */
typedef struct {
    AgentThread *thread;
    int generation;
    uint32_t flags;
    uint64_t callback;
    AgentCall call;
    AgentWait waits[AGENT_WAITS];
} Interruption;

/* Sets any open call aside, so that the callback's own calls are recorded. */
void call_interrupt(Interruption *interruption, uint64_t callback);
void call_resume(const Interruption *interruption);

/* A record that notes this call and its site. */
AgentRecord *call_add_record(Call *call, StateWriter *writer, RecordKind kind);

/* Both APIs pass only integers and pointers, each in a word of its own. So one function can stand
 * in for all the entry points that need no more than their name noted. */
typedef uintptr_t Word;
enum {
    MAX_WORDS = 14
};
#define WORD_PARAMETERS                                                                            \
    Word w0, Word w1, Word w2, Word w3, Word w4, Word w5, Word w6, Word w7, Word w8, Word w9,      \
        Word w10, Word w11, Word w12, Word w13
#define WORDS ((Word[MAX_WORDS]){w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13})
typedef Word (*WordFunction)(WORD_PARAMETERS);

static inline Word call_with_words(WordFunction function, const Word *w)
{
    return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
                    w[13]);
}

#define EXPORTED __attribute__((visibility("default")))
