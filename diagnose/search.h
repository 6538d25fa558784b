/* A breadth-first search from a critical thread, along the connections by which threads could wake
 * one another. outlook.c judges each thread that it reaches. */
#pragma once

#include "diagnose/outlook.h"

/* How a thread is connected to one that waits, from the weakest to the strongest. */
typedef enum {
    LINK_UNSEEN,
    LINK_NONE,     /* It only shares the process. */
    LINK_DELEGATE, /* The waiter woke or created it just before blocking. */
    LINK_JOINED,
    LINK_WAKER, /* It has ended this wait before. */
    LINK_OWNER,
} Link;

typedef struct {
    Link link;
    const Node *from;
    bool is_expanded;
} ThreadVisit;

typedef struct {
    const Graph *graph;
    const Node *critical;
    Urgency urgency;
    double held_seconds;           /* Of the critical thread. */
    ThreadVisit *visits;           /* By thread index. */
    GHashTable *nodes;             /* By thread id. */
    GHashTable *delegates;         /* A thread's id to a GPtrArray of Node. */
    GHashTable *known_wakers;      /* Thread ids. */
    GHashTable *processes;         /* Those whose threads have all been queued. */
    GHashTable *resting_functions; /* Those in which some thread waits for no lock. */
    GQueue queue;
    Outlook outlook;
} ThreadSearch;

/* Leaves `resting_functions` to the caller. */
void search_init(ThreadSearch *search, const Graph *graph, const Node *critical, Urgency urgency);
/* Frees all but the outlook. */
void search_clear(ThreadSearch *search);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ThreadSearch, search_clear)

/* Queues `to`, again if it turns out to be connected more strongly. */
void search_follow_link(ThreadSearch *search, const Node *from, const Node *to, Link link);
/* Queues the threads that could end the node's wait, or its loop. */
void search_expand_node(ThreadSearch *search, const Node *node);
void search_raise_outlook(ThreadSearch *search, OutlookKind kind);
/* Returns whether it is the most telling one so far. */
bool search_note_obstacle(ThreadSearch *search, const Node *node, Obstacle obstacle);
