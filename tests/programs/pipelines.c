/* Main threads that wait for others, in vain or not, while the rest of the process keeps moving. */
#include "test_program.h"

#include <glib.h>
#include <netinet/in.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static constexpr int ITEM_COUNT = 30;
static constexpr int FOR_EVER_MS = 600000;

static sem_t *items;
static sem_t requests;
static GMutex index_lock, cache_lock;
static pthread_mutex_t device_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile bool is_set;

static void create_queue(void)
{
    items = mmap(nullptr, sizeof *items, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(items, 1, 0);
}

static OWN_FRAME void consume_items(void)
{
    for (;;)
        sem_wait(items);
}

static void produce_items(void)
{
    for (int i = 0; i < ITEM_COUNT; i++) {
        sleep_milliseconds(20);
        sem_post(items);
    }
    announce_reached();
}

static void run_pipeline(void *(*produce)(void *))
{
    create_queue();
    start_thread("producer", produce, nullptr);
    consume_items();
}

static void *produce_then_exit(void *)
{
    produce_items();
    return nullptr;
}

static OWN_FRAME void *produce_then_spin(void *)
{
    announce_culprit();
    produce_items();
    while (!is_set)
        ;
    return nullptr;
}

static OWN_FRAME void *produce_then_relock(void *)
{
    announce_culprit();
    g_mutex_lock(&cache_lock);
    produce_items();
    g_mutex_lock(&cache_lock);
    return nullptr;
}

static void *produce_then_sleep(void *)
{
    produce_items();
    sleep_milliseconds(FOR_EVER_MS);
    return nullptr;
}

static void *produce_then_poll_source(void *)
{
    produce_items();
    while (!is_set)
        sleep_milliseconds(50);
    return nullptr;
}

static void *produce_then_read(void *)
{
    produce_items();
    wait_for_line();
    return nullptr;
}

/* As after a server's warm-up. */
static void *produce_then_await_request(void *)
{
    sem_init(&requests, 0, 0);
    produce_items();
    sem_wait(&requests);
    return nullptr;
}

/* A thread for each connection, of which there has been one. */
static void *serve_connections(void *)
{
    for (int listener = open_listening_socket();; close(accept(listener, nullptr, nullptr)))
        pthread_join(start_thread("connection", produce_then_exit, nullptr), nullptr);
    return nullptr;
}

#define PIPELINE(function)                                                                         \
    static void run_##function(void)                                                               \
    {                                                                                              \
        run_pipeline(function);                                                                    \
    }
PIPELINE(produce_then_exit)
PIPELINE(produce_then_spin)
PIPELINE(produce_then_relock)
PIPELINE(produce_then_sleep)
PIPELINE(produce_then_poll_source)
PIPELINE(produce_then_read)
PIPELINE(produce_then_await_request)
PIPELINE(serve_connections)

static void kill_producer_process(void)
{
    create_queue();
    if (fork_child() == 0) {
        produce_items();
        raise(SIGKILL);
    }
    consume_items();
}

static void await_first_item(void)
{
    create_queue();
    announce_reached();
    consume_items();
}

static void await_item_beside_ticker(void)
{
    start_thread("ticker", tick_for_ever, nullptr);
    /* A thread that was started just before the wait may have been given the work. */
    sleep_milliseconds(500);
    announce_culprit();
    await_first_item();
}

static void *write_log_for_ever(void *)
{
    keep_working();
}

static void await_item_beside_writer(void)
{
    start_thread("logger", write_log_for_ever, nullptr);
    sleep_milliseconds(500);
    await_first_item();
}

static void await_item_from_slow_worker(void)
{
    start_thread("worker", tick_for_ever, nullptr);
    await_first_item();
}

static OWN_FRAME void *update_cache(void *)
{
    g_mutex_lock(&cache_lock);
    announce_culprit();
    sem_post(items);
    g_mutex_lock(&index_lock);
    return nullptr;
}

static OWN_FRAME void update_index(void)
{
    create_queue();
    g_mutex_lock(&index_lock);
    start_thread("cache", update_cache, nullptr);
    sem_wait(items);
    announce_stuck();
    g_mutex_lock(&cache_lock);
    is_set = true;
}

static OWN_FRAME void *poll_with_lock(void *)
{
    pthread_mutex_lock(&device_lock);
    announce_culprit();
    sem_post(items);
    while (!is_set)
        usleep(1000);
    return nullptr;
}

static OWN_FRAME void *count_steps_with_lock(void *)
{
    pthread_mutex_lock(&device_lock);
    sem_post(items);
    for (int step = 0; step < FOR_EVER_MS / 50; step++)
        usleep(50000);
    return nullptr;
}

static OWN_FRAME void stop_device(void *(*hold)(void *))
{
    create_queue();
    start_thread("holder", hold, nullptr);
    sem_wait(items);
    announce_reached();
    pthread_mutex_lock(&device_lock);
    is_set = true;
}

static void await_polling_holder(void)
{
    stop_device(poll_with_lock);
}

static void await_counting_holder(void)
{
    stop_device(count_steps_with_lock);
}

static void join_ticking_worker(void)
{
    announce_reached();
    pthread_join(start_thread("worker", tick_for_ever, nullptr), nullptr);
}

const struct scenario scenarios[] = {
    {"producer-exits", run_produce_then_exit},
    {"producer-spins", run_produce_then_spin},
    {"producer-relocks", run_produce_then_relock},
    {"producer-is-killed", kill_producer_process},
    {"ownerless-lock-order", update_index},
    {"holder-polls", await_polling_holder},
    {"only-ticker", await_item_beside_ticker},
    /* The rest are healthy. */
    {"producer-sleeps", run_produce_then_sleep},
    {"producer-polls-source", run_produce_then_poll_source},
    {"producer-awaits-input", run_produce_then_read},
    {"producer-awaits-request", run_produce_then_await_request},
    {"connection-ends", run_serve_connections},
    {"idle-server", await_first_item},
    {"periodic-writer", await_item_beside_writer},
    {"slow-worker", await_item_from_slow_worker},
    {"holder-counts-steps", await_counting_holder},
    {"joins-ticking-worker", join_ticking_worker},
    {nullptr, nullptr},
};
