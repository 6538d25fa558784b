/* Judges one critical thread by the threads that could wake it, and those that could wake them. Any
 * thread might, so the question is which ones count: that depends on how the two are connected, and
 * on whether the critical thread's wait could be a way to rest. */
#pragma once

#include "lib/model/diagnosis.h"

/* The evidence that a wait is no resting place. */
typedef enum {
    URGENCY_NONE,
    URGENCY_DEMAND,     /* Some thread owes it a lock or a result, and it may be any. */
    URGENCY_SPECIFIC,   /* For a known owner, or a regular waker. */
    URGENCY_EVENT_LOOP, /* It keeps an event loop from running. */
} Urgency;

/* From the worst to the best. */
typedef enum {
    OUTLOOK_STUCK,
    OUTLOOK_HOUSEKEEPING, /* All that moves did the same before the wait, or does next to nothing.
                           */
    OUTLOOK_PEERS_IDLE,   /* Other processes poll for orders, or listen on a side thread. */
    OUTLOOK_AWAITING,     /* Nothing works, but data may yet come from outside. */
    OUTLOOK_ADVANCING,
} OutlookKind;

typedef struct {
    OutlookKind kind;
    Obstacle obstacle;
    const Node *culprit;       /* NULL for OBSTACLE_NONE. */
    bool is_culprit_connected; /* By more than being in the same process. */
    bool is_critical_blocked;  /* Its own wait would be an obstacle to others. */
    const Node
        *coincident_waiter; /* Without a culprit, one that stopped at the same time; may be NULL. */
    const Waker *exited_waker;
    /* The regular waker of a thread that the critical one depends on, or of itself; may be NULL. */
    const Waker *cycle;
    /* A connected thread rests in a wait that nothing has ended yet, so that any thread might. */
    bool is_open;
    bool is_delegate_advancing; /* A thread that was given work for this wait is at it. */
    bool has_listener;          /* A thread that awaits input was set aside. */
    GPtrArray *chain;           /* Node, from the critical thread to the culprit. */
    GPtrArray *background;      /* Node: those that move, and did not count. */
    double quiet_seconds;       /* The least time for which any that counted has been held. */
} Outlook;

Outlook outlook_find(const Graph *graph, const Node *critical, Urgency urgency);
void outlook_clear(Outlook *outlook);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outlook, outlook_clear)
