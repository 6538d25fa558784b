/* Builds a given wait graph out of real threads.
 *
 * The argument has one word for each thread, separated by commas: how it waits, then the index of
 * the thread that it waits for. "m1,j2,s0" has thread 0 want a mutex of thread 1, which joins
 * thread 2, which sleeps. Each thread announces "thread INDEX TID". */
#include "test_program.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64
};

struct node {
    char wait;
    struct node *target;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_mutex_t recursive;
    pthread_rwlock_t rwlock;
    FILE *stream;
};

static struct node nodes[MAX_THREADS];
static pthread_barrier_t all_locked;

static void take_own_locks(struct node *node)
{
    node->thread = pthread_self();
    node->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    node->recursive = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    node->rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_INITIALIZER;
    node->stream = fopen("/dev/null", "we");
    REQUIRE(node->stream);
    pthread_mutex_lock(&node->mutex);
    pthread_mutex_lock(&node->recursive);
    pthread_rwlock_wrlock(&node->rwlock);
    flockfile(node->stream);
}

static void wait_for(struct node *target, char how)
{
    switch (how) {
    case 'm':
        pthread_mutex_lock(&target->mutex);
        break;
    case 'c':
        pthread_mutex_lock(&target->recursive);
        break;
    case 'r':
        pthread_rwlock_rdlock(&target->rwlock);
        break;
    case 'w':
        pthread_rwlock_wrlock(&target->rwlock);
        break;
    case 'f':
        flockfile(target->stream);
        break;
    case 'j':
        pthread_join(target->thread, nullptr);
        break;
    case 's':
        sleep_milliseconds(3600L * 1000);
        break;
    default:
        break;
    }
}

static void *run_node(void *argument)
{
    struct node *node = argument;

    take_own_locks(node);
    announce("thread %td %d", node - nodes, gettid());
    pthread_barrier_wait(&all_locked);
    wait_for(node->target, node->wait);
    give_up("a wait ended");
}

static unsigned parse_graph(const char *text)
{
    unsigned count = 0;

    while (*text) {
        char *end;
        unsigned long target = strtoul(text + 1, &end, 10);

        REQUIRE(count < MAX_THREADS && target < MAX_THREADS);
        nodes[count++] = (struct node){.wait = *text, .target = &nodes[target]};
        text = *end ? end + 1 : end;
    }
    return count;
}

static void build_graph(void)
{
    unsigned count = parse_graph(scenario_argument());

    pthread_barrier_init(&all_locked, nullptr, count + 1);
    for (unsigned i = 0; i < count; i++)
        start_thread("node", run_node, &nodes[i]);
    pthread_barrier_wait(&all_locked);
    announce_reached();
    wait_for_line();
}

const struct scenario scenarios[] = {
    {"graph", build_graph},
    {nullptr, nullptr},
};
